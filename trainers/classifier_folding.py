"""A BERT-style top layer that computes the first token alone."""

from typing import Any

import torch
from torch import Tensor, nn


class FoldedLayer(nn.Module):
    """The first token's output of `layer`, with the same weights under the same names.

    With a single query q, a head's scores are (Wk' q) . x_t and its output is Wv (sum_t p_t x_t),
    so no key or value is ever formed. The key bias adds one number to all scores, and drops out.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.attention = layer.attention
        self.intermediate = layer.intermediate
        self.output = layer.output

    def forward(self, states: Tensor, attention_mask: Tensor | None, *_: Any, **__: Any) -> Any:
        first = states[:, 0].contiguous()
        attended = self.attention.output(self._attend(first, states, attention_mask), first)
        return self.output(self.intermediate(attended), attended)[:, None]

    def _attend(self, first: Tensor, states: Tensor, mask: Tensor | None) -> Tensor:
        own = self.attention.self
        heads, size = own.num_attention_heads, own.attention_head_size
        query = own.query(first).view(-1, heads, size).transpose(0, 1) * size**-0.5
        probes = (query @ own.key.weight.view(heads, size, -1)).transpose(0, 1)
        scores = probes @ states.mT
        if mask is not None:
            # Eager attention adds its mask to the scores; the other kinds pass a boolean one.
            padding = ~mask[:, :, 0] if mask.dtype == torch.bool else mask[:, :, 0] < 0
            scores = scores.masked_fill(padding, -torch.inf)
        weights = own.dropout(scores.softmax(-1))
        pooled = (weights @ states).permute(1, 2, 0)
        values = (own.value.weight.view(heads, size, -1) @ pooled).permute(2, 0, 1)
        # After dropout the weights no longer sum to one.
        bias = weights.sum(-1, keepdim=True) * own.value.bias.view(heads, size)
        return torch.flatten(values + bias, 1)
