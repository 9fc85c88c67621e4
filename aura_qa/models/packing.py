"""Many sequences through a causal model in one forward pass, with no padding where possible."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aura_qa.models import fixed_shape
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model, on_device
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
    `(tokens, hidden)`. A `fixed` tree that is short enough gets a `layout`, and then runs under
    `fixed_attention`.
    """

    def __init__(
        self, sequences: Sequence[TokenIds], *, as_tree: bool, fixed: bool = False
    ) -> None:
        self.layout = None
        self.tree = PrefixTree(sequences) if as_tree else None
        if self.tree is not None:
            self.tokens, self.paths = self.tree.tokens[None], self.tree.paths
            if fixed and len(self.tree) <= fixed_shape.LONGEST:
                self.layout = fixed_shape.fixed_layout(self.tree)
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
            logits = model(**inputs, logits_to_keep=on_device(kept, device)).logits
        flat = rows * logits.shape[1] + (place if logits.shape[1] == len(kept) else columns)
        return torch.index_select(logits.flatten(0, 1), 0, on_device(flat, logits.device))

    def _inputs(self, device: torch.device) -> AbstractContextManager[dict[str, Any]]:
        if self.tree is None:
            # Padding is on the right, where a causal model never looks, so it needs no mask.
            tokens = torch.as_tensor(self.tokens, device=device)
            return nullcontext({"input_ids": tokens, "use_cache": False})
        if self.layout is not None:
            return fixed_shape.fixed_inputs(on_device(self.layout, device))
        return nullcontext(TreePass(self.tree, device).model_inputs())
