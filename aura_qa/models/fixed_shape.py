"""A prefix tree at one fixed size, through blocks that `torch.compile` then compiles only once.

Attention takes one dense mask. At 1,200 tokens that is a twentieth of an 8B model's arithmetic.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from aura_qa.models.loading import Model, using_attention
from aura_qa.models.prefix_tree import PrefixTree
from aura_qa.models.sites import blocks
from aura_qa.models.tree_attention import MaskRule, masked_attention

_NAME = "aura_fixed"
# Which nodes lie on each one's path, and their positions. A mask function gets no keywords.
_layout: ContextVar[tuple[Tensor, Tensor]] = ContextVar("fixed_layout")


@contextmanager
def fixed_inputs(tree: PrefixTree, size: int, device: torch.device) -> Iterator[dict[str, Any]]:
    """The tree, padded to a multiple of `size` with nodes that see only themselves."""
    padding = -len(tree) % size
    on_path = np.eye(len(tree) + padding, dtype=bool)
    for owner, path in enumerate(tree.paths):
        on_path[np.ix_(path[tree.owners[path] == owner], path)] = True
    tokens, positions = (
        torch.as_tensor(np.pad(part, (0, padding)), device=device)
        for part in (tree.tokens, tree.positions)
    )
    before = _layout.set((torch.as_tensor(on_path, device=device), positions))
    try:
        yield {
            "input_ids": tokens[None],
            "position_ids": positions[None],
            "attention_mask": torch.ones_like(tokens[None]),
            "use_cache": False,
        }
    finally:
        _layout.reset(before)


def _mask(*_: Any, mask_function: MaskRule, dtype: torch.dtype, **__: Any) -> Tensor:
    on_path, positions = _layout.get()
    visible = on_path & mask_function(0, 0, positions[:, None], positions)
    return torch.where(visible, 0.0, -torch.inf).to(dtype)[None, None]


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    *,
    scaling: float | None = None,
    dropout: float = 0.0,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    mask = attention_mask.to(query.dtype)
    output = masked_attention(query, key, value, mask, scaling, dropout, softcap)
    return output.transpose(1, 2), None


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, _mask)


class CompiledBlocks:
    """Hooks on a block stay outside what is compiled. Hooks inside one would not be called."""

    def __init__(self, model: Model, mode: str) -> None:
        self._model = model
        self._forwards = {
            block: torch.compile(block.forward, mode=mode, dynamic=False) for block in blocks(model)
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within the block, the model takes `fixed_inputs` and nothing else."""
        for block, forward in self._forwards.items():
            vars(block)["forward"] = forward
        try:
            with using_attention(self._model, _NAME):
                yield
        finally:
            for block in self._forwards:
                del vars(block)["forward"]
