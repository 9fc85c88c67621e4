"""An extractive reader's second opinion on the questions of a writer that invents."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModelForQuestionAnswering

from aura_qa.building.candidates import OPEN, Candidate
from aura_qa.metrics.answers import answer_words
from aura_qa.models.chat_format import markup_escaper
from aura_qa.models.generation import length_batches, tokens_a_pass
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import evaluating, input_limit, load_model, model_revision
from aura_qa.models.memory import in_fitting_parts

LEAST_SUPPORT = 0.5
# Before the answer, a reader may also take a preposition and a determiner.
_WORDS_BEFORE, _LONGEST_SPAN = 2, 12


class Checker:
    """`name` is a span reader, at best one that has learnt to abstain, as on SQuAD 2."""

    def __init__(self, name: str) -> None:
        self.name, self.identity = name, f"{name}@{model_revision(name)}"
        self._model, self._tokenizer = load_model(name, auto_class=AutoModelForQuestionAnswering)
        self._escape = markup_escaper(self._tokenizer)

    def check(self, candidates: Sequence[Candidate]) -> None:
        """Leave `open` only those whose answer is the one that the reader finds."""
        asked = [one for one in candidates if one.status == OPEN]
        # Characters stand in for tokens, of which there are about a quarter as many.
        lengths = [len(one.question + one.passage.text) // 4 for one in asked]
        with evaluating(self._model), fast_linear(self._model):
            for batch in length_batches(lengths, tokens_a_pass(self._model)):
                some = [asked[row] for row in batch]
                for one, support in zip(some, in_fitting_parts(self._support, some), strict=True):
                    one.support = support
                    one.status = OPEN if support >= LEAST_SUPPORT else "unsupported"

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
