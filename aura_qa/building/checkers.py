"""Second opinions on the questions of a writer that invents."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering, PreTrainedConfig

from aura_qa.building.candidates import OPEN, Candidate
from aura_qa.building.prompts import PROMPTS
from aura_qa.metrics.answers import answer_words
from aura_qa.models.chat_format import markup_escaper
from aura_qa.models.generation import length_batches, tokens_a_pass
from aura_qa.models.linear import fast_linear
from aura_qa.models.llm import LLM, LLMPool, Request, Vote, is_remote
from aura_qa.models.loading import (
    Model,
    evaluating,
    input_limit,
    load_model,
    load_tokenizer,
    model_revision,
)
from aura_qa.models.memory import in_fitting_parts
from aura_qa.models.nli_judge import NLIJudge, is_nli_model
from aura_qa.models.prompts import fill

# Before the answer, a reader may also take a preposition and a determiner.
_WORDS_BEFORE, _LONGEST_SPAN = 2, 12
_VOTE_TOKENS = 8
_STATUSES = {True: OPEN, False: "unsupported", None: "unanswered"}


class Checker(Protocol):
    name: str
    identity: object

    def accepts(self, candidates: Sequence[Candidate]) -> Sequence[bool | None]:
        """None where the model gave no reply."""


def load_checker(name: str, pool: LLMPool, prompt: str = PROMPTS["check"]) -> Checker:
    if not is_remote(name):
        if is_nli_model(name):
            return EntailmentChecker(name, pool)
        kinds = PreTrainedConfig.get_config_dict(name)[0].get("architectures") or ()
        if any(kind.endswith("QuestionAnswering") for kind in kinds):
            return SpanChecker(name)
    return ChatChecker(pool.open(name), prompt)


def check(checkers: Sequence[Checker], candidates: Sequence[Candidate]) -> None:
    """Leave `open` only those that every checker accepts."""
    for checker in checkers:
        asked = [one for one in candidates if one.status == OPEN]
        for one, is_accepted in zip(asked, checker.accepts(asked), strict=True):
            one.status = _STATUSES[is_accepted]


class ChatChecker:
    """An LLM must be sure that the answer is right. Small ones lean to yes, so the bar is high."""

    LEAST_SUPPORT = 0.95

    def __init__(self, llm: LLM, prompt: str) -> None:
        self.name, self._llm, self._prompt = llm.name, llm, prompt
        self.identity: object = llm.identity | {"prompt": prompt}

    def accepts(self, candidates: Sequence[Candidate]) -> list[bool | None]:
        texts = (
            fill(self._prompt, text=x.passage.text, question=x.question, answer=x.answer)
            for x in candidates
        )
        requests = [Request(text, "", _VOTE_TOKENS) for text in texts]
        votes = self._llm.ask_yes_no(requests, description="Checking")
        return [self._is_sure(vote) if vote.status == "ok" else None for vote in votes]

    def _is_sure(self, vote: Vote) -> bool:
        return vote.verdict == "yes" and (vote.probability or 1) >= self.LEAST_SUPPORT


class EntailmentChecker:
    """The passage must entail the question followed by its answer, which catches false premises."""

    LEAST_SUPPORT = 0.85

    def __init__(self, name: str, pool: LLMPool) -> None:
        self.name, self._llm = name, NLIJudge(name, pool).llm
        self.identity: object = self._llm.identity

    def accepts(self, candidates: Sequence[Candidate]) -> list[bool | None]:
        requests = [Request(x.passage.text, f"{x.question} {x.answer}.", 0) for x in candidates]
        replies = self._llm.complete(requests, description="Checking")
        return [
            x.text == "yes" and (x.confidence or 0) >= self.LEAST_SUPPORT if x.text else None
            for x in replies
        ]


class SpanChecker:
    """An extractive reader must find the answer. One that can abstain, as on SQuAD 2, is best."""

    LEAST_SUPPORT = 0.5

    def __init__(self, name: str) -> None:
        self.name = name
        self.identity: object = f"{name}@{model_revision(name)}"
        self._tokenizer = load_tokenizer(name)
        self._escape = markup_escaper(self._tokenizer)

    @cached_property
    def _model(self) -> Model:
        kind = AutoModelForQuestionAnswering
        return load_model(self.name, self._tokenizer, auto_class=kind, whole=True)[0]

    def accepts(self, candidates: Sequence[Candidate]) -> list[bool]:
        # Characters stand in for tokens, of which there are about a quarter as many.
        lengths = [len(one.question + one.passage.text) // 4 for one in candidates]
        supports: dict[int, float] = {}
        with evaluating(self._model), fast_linear(self._model):
            for batch in length_batches(lengths, tokens_a_pass(self._model)):
                some = [candidates[row] for row in batch]
                supports.update(zip(batch, in_fitting_parts(self._support, some), strict=True))
        return [supports[row] >= self.LEAST_SUPPORT for row in range(len(candidates))]

    def _support(self, candidates: Sequence[Candidate]) -> list[float]:
        texts = [self._escape(one.passage.text) for one in candidates]
        encoded = self._tokenizer(
            [self._escape(one.question) for one in candidates],
            texts,
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=input_limit(self._model, self._tokenizer),
            return_tensors="pt",
        )
        found = self._model(**encoded.to(self._model.device))
        logits = torch.stack([found.start_logits, found.end_logits], 1).float().cpu()
        return [
            span_support(own, encoding.offsets, encoding.sequence_ids, text, one.answer)
            for own, encoding, text, one in zip(
                logits, encoded.encodings, texts, candidates, strict=True
            )
        ]


def span_support(
    logits: Tensor,
    offsets: Sequence[tuple[int, int]],
    sides: Sequence[int | None],
    text: str,
    answer: str,
) -> float:
    """The probability of the spans that are `answer`, against all others and abstaining.

    `logits` has the starts and the ends. The passage is side 1, and token 0 means no answer.
    """
    is_choice = torch.tensor([True, *(side == 1 for side in sides[1:])])
    starts, ends = logits.masked_fill(~is_choice, -torch.inf).softmax(-1).tolist()
    wanted, tokens = answer_words(answer), [at for at, side in enumerate(sides) if side == 1]
    total = 0.0
    for place, first in enumerate(tokens):
        for last in tokens[place : place + _LONGEST_SPAN]:
            if (chance := starts[first] * ends[last]) > 1e-4:
                words = answer_words(text[offsets[first][0] : offsets[last][1]])
                is_answer = words[-len(wanted) :] == wanted
                total += chance * (is_answer and len(words) <= len(wanted) + _WORDS_BEFORE)
    return total
