"""Many sequences through a causal model in one forward pass, with no padding where possible."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aura_qa.models.fixed_shape import fixed_inputs
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model
from aura_qa.models.prefix_tree import Indices, PrefixTree, TokenIds
from aura_qa.models.tree_attention import TreePass, supports_trees, tree_attention


@contextmanager
def packed_execution(model: Model) -> Iterator[None]:
    """The setting in which a `Pack` runs, backward pass included."""
    with tree_attention(model) if supports_trees(model) else nullcontext(), fast_linear(model):
        yield


class Pack:
    """Sequences as a prefix tree or, for a model that cannot take one, as padded rows.

    Either way, `paths[i]` indexes the tokens of sequence `i` in states flattened to
    `(tokens, hidden)`. A tree with a `fixed_size` runs under `CompiledBlocks`.
    """

    def __init__(
        self, sequences: Sequence[TokenIds], *, as_tree: bool, fixed_size: int | None = None
    ) -> None:
        self.fixed_size = fixed_size
        self.tree = PrefixTree(sequences) if as_tree else None
        if self.tree is not None:
            self.tokens, self.paths = self.tree.tokens[None], self.tree.paths
            return
        width = max(map(len, sequences))
        self.tokens = np.zeros((len(sequences), width), dtype=np.int64)
        for row, sequence in zip(self.tokens, sequences, strict=True):
            row[: len(sequence)] = sequence
        self.paths = [row * width + np.arange(len(ids)) for row, ids in enumerate(sequences)]

    def logits(self, model: Model, at: Indices, device: torch.device) -> Tensor:
        """Run the model, and return its logits at the tokens `at` alone."""
        rows, columns = np.divmod(at, self.tokens.shape[1])
        kept, place = np.unique(columns, return_inverse=True)
        with self._inputs(device) as inputs:
            logits = model(**inputs, logits_to_keep=torch.as_tensor(kept, device=device)).logits
        flat = rows * logits.shape[1] + (place if logits.shape[1] == len(kept) else columns)
        return torch.index_select(logits.flatten(0, 1), 0, torch.as_tensor(flat).to(logits.device))

    def _inputs(self, device: torch.device) -> AbstractContextManager[dict[str, Any]]:
        if self.tree is None:
            # Padding is on the right, where a causal model never looks, so it needs no mask.
            tokens = torch.as_tensor(self.tokens, device=device)
            return nullcontext({"input_ids": tokens, "use_cache": False})
        if self.fixed_size:
            return fixed_inputs(self.tree, self.fixed_size, device)
        return nullcontext(TreePass(self.tree, device).model_inputs())
