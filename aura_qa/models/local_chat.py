"""Requests answered by a transformers model on this machine."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean

import torch
from torch import Tensor

from aura_qa.core.hashing import seeded_random
from aura_qa.models.chat_format import markup_escaper, render_turn
from aura_qa.models.generation import Prompt, generate_each, sample_tokens
from aura_qa.models.loading import Model, Tokenizer, load_model, load_tokenizer, model_revision
from aura_qa.models.reasoning import ReplyWriter
from aura_qa.models.replies import RawReply, Request
from aura_qa.models.usage import Usage

_LIKELIEST = 5
_VOTES = [f"{space}{word}" for space in ("", " ") for word in ("Yes", "yes", "No", "no")]


class LocalChat:
    def __init__(self, name: str, reasoning_tokens: int) -> None:
        self._name, self._reasoning_tokens = name, reasoning_tokens
        self.usage = Usage()
        self.identity = {
            "model": name,
            "revision": model_revision(name),
            "reasoning_tokens": reasoning_tokens,
        }

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return load_tokenizer(self._name)

    @cached_property
    def _model(self) -> Model:
        return load_model(self._name, self._tokenizer, whole=True)[0]

    @cached_property
    def _escape(self) -> Callable[[str], str]:
        return markup_escaper(self._tokenizer)

    def count_input(self, request: Request) -> int:
        return len(self.encode([request])[0])

    def encode(self, requests: Sequence[Request]) -> list[list[int]]:
        is_chat = bool(self._tokenizer.chat_template)
        texts = [
            render_turn(self._tokenizer, user, system) if is_chat else f"{system}\n\n{user}".strip()
            for user, system in ((self._escape(r.user), self._escape(r.system)) for r in requests)
        ]
        return list(
            self._tokenizer(texts, add_special_tokens=not is_chat, verbose=False)["input_ids"]
        )

    def run(
        self, requests: Sequence[Request], yes_no: bool, deliver: Callable[[int, RawReply], None]
    ) -> None:
        writer = ReplyWriter(self._model, self._tokenizer, self._reasoning_tokens)
        prompts = dict(enumerate(self.encode(requests)))
        if yes_no:
            for row, raw in self._vote(writer, dict(prompts)):
                deliver(row, raw)
                del prompts[row]
        confidences: dict[int, float] = {}
        decode = partial(self._decode, requests, confidences)
        caps = {row: requests[row].max_tokens for row in prompts}
        for row, raw in writer.write(prompts, decode, caps):
            deliver(row, replace(raw, confidence=confidences.get(row)))

    def _vote(
        self, writer: ReplyWriter, prompts: Mapping[int, list[int]]
    ) -> Iterator[tuple[int, RawReply]]:
        """The votes that one forward pass gives. The rest open with reasoning or markup."""
        if writer.opens_reasoning:
            return
        rows = [row for row, prompt in prompts.items() if writer.room(prompt) > 0]
        spellings = self._tokenizer(_VOTES, add_special_tokens=False)["input_ids"]
        votes = torch.tensor(sorted({ids[0] for ids in spellings}), device=self._model.device)
        first_tokens: dict[int, dict[str, float]] = {}

        def record(indices: list[int], _step: int, logits: Tensor) -> list[int]:
            log_probabilities = logits.float().log_softmax(-1)
            kept = torch.cat([logits.topk(_LIKELIEST).indices, votes.expand(len(logits), -1)], 1)
            values = log_probabilities.gather(1, kept)
            for index, ids, row in zip(indices, kept.tolist(), values.tolist(), strict=True):
                words = self._tokenizer.batch_decode([[token] for token in ids])
                # Likeliest last, so that it wins where two tokens are spelt alike.
                first_tokens[index] = dict(sorted(zip(words, row, strict=True), key=lambda x: x[1]))
            return kept[:, 0].tolist()

        openings = [Prompt(prompts[row], 1, lambda _: True) for row in rows]
        for index, [token] in generate_each(self._model, openings, record):
            word = self._tokenizer.decode([token])
            if word.strip().isalpha():
                row = rows[index]
                yield row, RawReply(word, "stop", len(prompts[row]), 1, first_tokens.pop(index))

    def _decode(
        self,
        requests: Sequence[Request],
        confidences: dict[int, float],
        prompts: Mapping[int, Prompt],
    ) -> Iterator[tuple[int, list[int]]]:
        rows = list(prompts)
        temperatures = [requests[row].temperature for row in rows]
        streams = [seeded_random("reply", prompts[row].ids, requests[row].sample) for row in rows]
        drawn: list[list[float]] = [[] for _ in rows]
        scores: list[dict[int, float]] = [{} for _ in rows]

        def choose(indices: list[int], step: int, logits: Tensor) -> list[int]:
            for index in indices:
                # Kept, for a batch that runs out of memory and starts again.
                if len(drawn[index]) == step:
                    drawn[index].append(streams[index].random())
            draws = [drawn[index][step] for index in indices]
            tokens = sample_tokens(logits, [temperatures[index] for index in indices], draws)
            chosen = logits.float().log_softmax(-1).gather(1, tokens[:, None])
            for index, [score] in zip(indices, chosen.tolist(), strict=True):
                scores[index][step] = score
            return tokens.tolist()

        for index, reply in generate_each(self._model, list(prompts.values()), choose):
            confidences[rows[index]] = math.exp(fmean(scores[index][x] for x in range(len(reply))))
            yield rows[index], reply
