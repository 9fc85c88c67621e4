"""Reading states at chosen tokens, one at a time or as the mean of several."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from aura_qa.models.loading import on_device
from aura_qa.models.prefix_tree import Indices


class Bags:
    """Groups of token indices. A `pooled` part is one bag; any other is a bag per token."""

    def __init__(self, parts: Sequence[Indices], pooled: Sequence[bool]) -> None:
        sizes = [
            size
            for part, pool in zip(parts, pooled, strict=True)
            for size in ([len(part)] if pool else [1] * len(part))
        ]
        self.tokens = torch.as_tensor(np.concatenate(parts))
        self.starts = torch.as_tensor(np.cumsum([0, *sizes[:-1]]))

    def means(self, states: Sequence[Tensor] | Tensor) -> Tensor:
        """`(layers, bags, hidden)`, from a `(tokens, hidden)` tensor per layer or their stack."""
        device = states[0].device
        tokens, starts = on_device(self.tokens, device), on_device(self.starts, device)
        if len(starts) != len(tokens):
            return torch.stack(
                [embedding_bag(tokens, x.to(device).float(), starts) for x in states]
            )
        if isinstance(states, Tensor):
            return states.index_select(1, tokens)
        return torch.stack([layer.to(device).index_select(0, tokens) for layer in states])
