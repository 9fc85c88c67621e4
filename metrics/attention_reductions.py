"""The few sums per query and per key from which every attention feature follows.

`Reductions` is all that the feature code sees, so anything that fills one in gives the same
features. `BlockReducer` does so in plain torch, from a block of queries at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

MAP_BINS = 32
# A logit whose weight is zero. It is finite, so that weight times logit is zero too.
HIDDEN = -1e30

_LN_2 = 0.6931471805599453


@dataclass(frozen=True)
class Tokens:
    """Which positions count, and which of those are the answer. Both are `(batch, tokens)`."""

    valid: Tensor
    answer: Tensor

    @classmethod
    def of(cls, valid: Sequence[range], answers: Sequence[range], device: torch.device) -> Self:
        positions = torch.arange(max(span.stop for span in valid), device=device)

        def mask(spans: Sequence[range]) -> Tensor:
            bounds = torch.tensor([(span.start, span.stop) for span in spans], device=device)
            return (positions >= bounds[:, :1]) & (positions < bounds[:, 1:])

        return cls(mask(valid), mask(valid) & mask(answers))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.valid.to(device), self.answer.to(device))

    @cached_property
    def count(self) -> Tensor:
        """`(batch, 1, 1)`: the number of valid tokens."""
        return self.valid.sum(-1)[:, None, None]

    @cached_property
    def senders(self) -> Tensor:
        """`(batch, 2, tokens)`: `valid` and `answer`, as weights."""
        return torch.stack([self.valid, self.answer], dim=1).float()

    @cached_property
    def bin_shares(self) -> Tensor:
        """`(batch, tokens, MAP_BINS)`: how much of a token lies in each equal part of its row.

        Tokens are split at the edges, since bins of unequal size would stripe the map.
        """
        edges = torch.arange(MAP_BINS + 1, device=self.valid.device) * self.count / MAP_BINS
        rank = self.valid.cumsum(-1)[..., None] - 1
        return (edges - rank).clamp(0, 1).diff(dim=-1) * self.valid[..., None]


@dataclass(frozen=True)
class Reductions:
    """One layer's attention `A[i, j]` over valid keys, as float32 `(batch, heads, tokens)` sums.

    At a query that is not valid, the per-query sums may hold any finite value.
    """

    # Per query i.
    offset: Tensor
    """sum_j A[i, j] (j - i)"""
    distance: Tensor
    """sum_j A[i, j] |j - i|"""
    tail: Tensor
    """sum_j A[i, j] [|j - i| > tail_distance]"""
    entropy: Tensor
    """-sum_j A[i, j] ln A[i, j]"""
    margin: Tensor
    """The largest A[i, j] minus the second largest."""
    to_answer: Tensor
    """The sum of A[i, j] over the answer's keys."""
    # Per key j.
    received: Tensor
    """The sum of A[i, j] over valid queries."""
    from_answer: Tensor
    """The sum of A[i, j] over the answer's queries."""
    to_bins: Tensor | None = None
    """On request, `(batch, tokens, MAP_BINS)`: A's mean over heads, times `Tokens.bin_shares`."""


def relative_weights(logits: Tensor) -> Tensor:
    """Weights whose largest in each row is exactly 1. The base-2 `logits` are shifted to match.

    Base 2, because on a CPU `exp2` takes a quarter of the time of `exp`.
    """
    return logits.sub_(logits.amax(-1, keepdim=True)).exp2()


class BlockReducer:
    """Reduces one layer after another for a batch, in memory that is linear in its length."""

    def __init__(self, tokens: Tokens, *, block_size: int, tail_distance: int) -> None:
        self.tokens = tokens
        self.length = length = tokens.valid.shape[1]
        self.blocks = [
            slice(start, min(start + block_size, length)) for start in range(0, length, block_size)
        ]
        self._block_size, self._tail_distance = block_size, tail_distance

    @cached_property
    def _spatial(self) -> Tensor:
        """The three spatial sums weigh a key by j - i alone, so each block slices one table."""
        length, device = self.length, self.tokens.valid.device
        steps = torch.arange(-length, length, dtype=torch.float32, device=device)
        offsets = steps - steps[length : length + self._block_size, None]
        return torch.stack([offsets, offsets.abs(), offsets.abs() > self._tail_distance], dim=1)

    def empty(self, heads: int, *, with_bins: bool = False) -> Reductions:
        batch = len(self.tokens.senders)
        sums = self.tokens.senders.new_zeros(8, batch, heads, self.length).unbind()
        bins = [self.tokens.senders.new_zeros(batch, self.length, MAP_BINS)] if with_bins else []
        return Reductions(*sums, *bins)

    def add(
        self, sums: Reductions, logits: Tensor, weights: Tensor, queries: slice, keys: slice
    ) -> None:
        """Add one of `blocks`, as `relative_weights` left it. Both tensors are overwritten.

        They are `(batch, heads, queries, keys)`, and `keys` holds all that the queries see.
        """
        batch, heads, size, width = weights.shape
        total = weights.sum(-1)
        scale = total.reciprocal()

        first = self.length + keys.start - queries.start
        spatial = self._spatial[:size, :, first : first + width] @ (
            weights.flatten(0, 1).permute(1, 2, 0)
        )
        offset, distance, tail = spatial.permute(1, 2, 0).unflatten(1, (batch, heads)) * scale
        sums.offset[..., queries] = offset
        sums.distance[..., queries] = distance
        sums.tail[..., queries] = tail

        to_answer = self.tokens.senders[:, 1:, keys] @ weights.flatten(1, 2).mT
        sums.to_answer[..., queries] = to_answer.view_as(scale) * scale
        sent = (self.tokens.senders[:, None, :, queries] * scale[:, :, None]) @ weights
        sums.received[..., keys] += sent[:, :, 0]
        sums.from_answer[..., keys] += sent[:, :, 1]
        if sums.to_bins is not None:
            mean = (weights * scale[..., None]).mean(1)
            sums.to_bins[:, queries] = mean @ self.tokens.bin_shares[:, keys]

        sums.entropy[..., queries] = total.log() - _LN_2 * scale * logits.mul_(weights).sum(-1)
        # Taking fractions erases the weights of 1, and is far quicker than topk. If it erased
        # more than one, the top is tied.
        rest = weights.frac_()
        is_single = total - rest.sum(-1) < 1.5
        sums.margin[..., queries] = (1 - rest.amax(-1)) * scale * is_single
