"""Reading states at chosen tokens, one at a time or as the mean of several."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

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

    def means(self, states: Sequence[Tensor]) -> Tensor:
        """`(layers, bags, hidden)` in float32, from one `(tokens, hidden)` tensor per layer."""
        device = states[0].device
        tokens, starts = self.tokens.to(device), self.starts.to(device)
        chosen = torch.stack([layer.to(device).index_select(0, tokens) for layer in states]).float()
        if len(starts) == len(tokens):
            return chosen
        sizes = starts.diff(append=starts.new_tensor([len(tokens)]))
        sums = chosen.new_zeros(len(states), len(starts), chosen.shape[-1])
        return sums.index_add(1, torch.repeat_interleave(sizes), chosen) / sizes[:, None]
