"""The frozen part of a classifier, run once for each text."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import torch
import transformers
from torch import Tensor
from tqdm.auto import tqdm

from aura_qa.core.errors import InputError
from aura_qa.core.files import writing_whole
from aura_qa.core.hashing import digest
from aura_qa.models.chat_format import markup_escaper
from aura_qa.models.generation import length_batches, tokens_a_pass
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import (
    Model,
    Tokenizer,
    evaluating,
    input_limit,
    load_model,
    mixed_precision,
    model_revision,
)
from aura_qa.models.memory import in_fitting_parts
from aura_qa.trainers.classifier_layers import cut_top, frozen_states

logger = logging.getLogger(__name__)

MEMORY_BUDGET = 2**30
PROBE = ("A short text.", "A longer text, so that the first one has to be padded.")


@dataclass(frozen=True)
class FrozenEncoder:
    """A sequence classifier, cut below its last `trained_layers` layers.

    `top` is an untrained copy of everything above the cut. `model` is never changed.
    """

    model: Model
    tokenizer: Tokenizer
    revision: str
    trained_layers: int
    top: Model

    @classmethod
    def load(cls, model: str | Path, trained_layers: int = 1) -> Self:
        """From a Hub id or a folder, with or without a classification head."""
        # Seeded and silent, because a head that the checkpoint lacks is expected to be new.
        with seeded_torch(0), _without_load_report():
            loaded, tokenizer = load_model(
                model,
                auto_class=transformers.AutoModelForSequenceClassification,
                dtype=torch.float32,
            )
        top = cut_top(loaded, trained_layers, tokenizer(list(PROBE)).input_ids)
        return cls(loaded, tokenizer, model_revision(str(model)), trained_layers, top)

    def encode(
        self,
        texts: Sequence[str],
        *,
        cache: Path | None = None,
        memory_budget: int = MEMORY_BUDGET,
        description: str = "Encoding",
    ) -> list[Tensor]:
        """Each text's `(tokens, hidden)` states. Equal texts are computed once.

        States are mapped from files in `cache`, where a later call finds them. Without one they
        stay in memory up to `memory_budget` bytes, and past that go to temporary files.
        """
        distinct = sorted(set(texts))
        token_ids = self._tokenize(distinct)
        lengths = [*map(len, token_ids)]
        size = sum(lengths) * self.model.config.hidden_size * torch.float32.itemsize
        states: dict[str, Tensor] = {}
        with (
            # A mapped file stays readable after its name is removed.
            TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            evaluating(self.model),
            fast_linear(self.model),
            tqdm(
                total=sum(lengths), desc=description, unit="token", unit_scale=True, leave=False
            ) as bar,
        ):
            folder = cache or (Path(scratch) if size > memory_budget else None)
            for batch in length_batches(lengths, tokens_a_pass(self.model)):
                joined = self._states([token_ids[row] for row in batch], folder)
                parts = joined.split([lengths[row] for row in batch])
                states.update(zip((distinct[row] for row in batch), parts, strict=True))
                bar.update(len(joined))
        return [states[text] for text in texts]

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        if not texts:
            raise InputError("There is no text to encode; give one or more rows.")
        limit = input_limit(self.model, self.tokenizer)
        token_ids: list[list[int]] = self.tokenizer(
            list(map(markup_escaper(self.tokenizer), texts)),
            truncation=True,
            max_length=limit,
            return_attention_mask=False,
        ).input_ids
        if full := sum(len(row) == limit for row in token_ids):
            logger.warning("Only the first %d tokens are read of %d long text(s).", limit, full)
        return token_ids

    def _compute(self, token_ids: Sequence[list[int]]) -> list[Tensor]:
        with mixed_precision(self.model.device):
            states = frozen_states(self.model, self.trained_layers, token_ids)
        return [states.float() if states.is_floating_point() else states]

    def _states(self, token_ids: list[list[int]], folder: Path | None) -> Tensor:
        if folder is None:
            return torch.cat(in_fitting_parts(self._compute, token_ids))
        path = folder / f"{digest(self.revision, self.trained_layers, token_ids)}.pt"
        if not path.exists():
            with writing_whole(path) as scratch, scratch.open("wb") as file:
                torch.save(self._states(token_ids, None), file)
        states: Tensor = torch.load(path, mmap=True, weights_only=True)
        return states


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch within the block, and leave the caller's random stream as it was."""
    with torch.random.fork_rng(devices=range(torch.accelerator.device_count())):
        torch.manual_seed(seed)
        yield


@contextmanager
def _without_load_report() -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
