"""A prefix tree as one padded tensor, which compiled code and CUDA graphs can take.

Attention takes one dense mask. At 1,200 tokens that is a twentieth of an 8B model's arithmetic.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from aura_qa.models.loading import Model, using_attention
from aura_qa.models.prefix_tree import PrefixTree
from aura_qa.models.tree_attention import MaskRule, masked_attention

# Past this many tokens a dense mask wastes more than fewer launches save.
LONGEST = 4096
# A tile of a GPU's matrix product, so the padding is nearly free.
_STEP = 128
_NAME = "aura_fixed"
# A mask function gets no keywords.
_layout: ContextVar[Tensor] = ContextVar("fixed_layout")


def fixed_layout(tree: PrefixTree) -> Tensor:
    """`(3, size)`: each node's token, position and last descendant. Padding sees only itself.

    Nodes are numbered depth first, so a node's descendants are all those up to its last.
    """
    layout = np.zeros((3, len(tree) + -len(tree) % _STEP), dtype=np.int64)
    layout[:2, : len(tree)] = tree.tokens, tree.positions
    layout[2] = np.arange(layout.shape[1])
    for path in tree.paths:
        layout[2, path] = np.maximum(layout[2, path], path[-1])
    return torch.as_tensor(layout)


@contextmanager
def fixed_inputs(layout: Tensor) -> Iterator[dict[str, Any]]:
    before = _layout.set(layout)
    try:
        yield {
            "input_ids": layout[0][None],
            "position_ids": layout[1][None],
            "attention_mask": torch.ones_like(layout[:1]),
            "use_cache": False,
        }
    finally:
        _layout.reset(before)


def current_layout() -> Tensor:
    return _layout.get()


def fixed_attention(model: Model) -> AbstractContextManager[None]:
    """Within the block, the model takes `fixed_inputs` and nothing else."""
    return using_attention(model, _NAME)


def _mask(*_: Any, mask_function: MaskRule, dtype: torch.dtype, **__: Any) -> Tensor:
    _tokens, positions, last = current_layout()
    nodes = torch.arange(len(last), device=last.device)
    on_path = (nodes <= nodes[:, None]) & (nodes[:, None] <= last)
    visible = on_path & mask_function(0, 0, positions[:, None], positions)
    return torch.full_like(visible, -torch.inf, dtype=dtype).masked_fill(visible, 0)[None, None]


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
