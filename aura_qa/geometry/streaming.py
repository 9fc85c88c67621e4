"""Exact attention, a block of queries at a time, which leaves `Reductions` in place of a matrix."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from aura_qa.metrics.attention_reductions import (
    HIDDEN,
    BlockReducer,
    Reductions,
    Tokens,
    relative_weights,
)
from aura_qa.models.tree_attention import MaskRule

_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class AttentionCall:
    """What a layer hands to its attention function. States are `(batch, heads, tokens, size)`."""

    query: Tensor
    key: Tensor
    value: Tensor
    rule: MaskRule
    scaling: float
    softcap: float | None
    position_bias: Tensor | None


@dataclass(frozen=True)
class _Reach:
    """The keys that any query of a block sees, and among them those that some query does not."""

    keys: slice
    masked: slice


class StreamedAttention:
    """Attention for one right-padded batch, on one device."""

    def __init__(self, tokens: Tokens, *, tail_distance: int, drop_first_token: bool) -> None:
        self.tokens, self.drop_first_token = tokens, drop_first_token
        self._positions = torch.arange(tokens.valid.shape[1], device=tokens.valid.device)
        # The first token is attended to even when it is not measured.
        self._present = tokens.valid | (self._positions == 0)
        self._reducer = BlockReducer(
            tokens, block_size=_block_size(tokens.valid), tail_distance=tail_distance
        )
        self._reaches: dict[MaskRule, list[_Reach]] = {}

    def __call__(self, call: AttentionCall, *, with_bins: bool) -> tuple[Tensor, Reductions]:
        """The layer's output as `(batch, tokens, heads, size)`, and its reductions."""
        batch, heads, length, _ = call.query.shape
        key, value = call.key.float().mT.contiguous(), call.value.float().contiguous()
        output = call.value.new_empty(batch, length, heads, value.shape[-1])
        sums = self._reducer.empty(heads, with_bins=with_bins)
        if call.rule not in self._reaches:
            self._reaches[call.rule] = [self._reach(call.rule, x) for x in self._reducer.blocks]
        for queries, reach in zip(self._reducer.blocks, self._reaches[call.rule], strict=True):
            logits = self._logits(call, key, queries, reach)
            weights = relative_weights(logits)
            mixed = _grouped_product(weights, value[:, :, reach.keys])
            output[:, queries] = mixed.div_(weights.sum(-1, keepdim=True)).transpose(1, 2)
            if self.drop_first_token and reach.keys.start == 0:
                # From the logits, since beside a strong sink the other weights may be zero.
                logits[..., 0] = HIDDEN
                weights = relative_weights(logits)
            self._reducer.add(sums, logits, weights, queries, reach.keys)
        return output, sums

    def _logits(self, call: AttentionCall, key: Tensor, queries: slice, reach: _Reach) -> Tensor:
        """In base 2."""
        keys, masked = reach.keys, reach.masked
        scale = call.scaling / call.softcap if call.softcap else call.scaling * _LOG2_E
        logits = _grouped_product(call.query[:, :, queries].float() * scale, key[..., keys])
        if call.softcap:
            logits.tanh_().mul_(call.softcap * _LOG2_E)
        if call.position_bias is not None:
            logits.add_(call.position_bias[:, :, queries, keys], alpha=_LOG2_E)
        penalty = torch.where(self._visible(call.rule, queries, masked), 0.0, HIDDEN)
        logits[..., masked.start - keys.start : masked.stop - keys.start].add_(penalty)
        return logits

    def _visible(self, rule: MaskRule, queries: slice, keys: slice) -> Tensor:
        """`(batch, 1, queries, keys)`. Without left padding, a rule is the same for every row."""
        rows, columns = self._positions[queries, None], self._positions[keys]
        return rule(0, 0, rows, columns) & self._present[:, None, None, keys]

    def _reach(self, rule: MaskRule, queries: slice) -> _Reach:
        visible = self._visible(rule, queries, slice(None)).flatten(0, 2)
        keys = _extent(visible.any(0), 0)
        return _Reach(keys, _extent(~visible[:, keys].all(0), keys.start))


def _block_size(valid: Tensor) -> int:
    """On a CPU, small blocks stay in cache and skip more masked keys. A GPU wants few calls."""
    if not valid.is_cpu:
        return 512
    return 32 if valid.shape[1] <= 512 else 64


def _grouped_product(per_head: Tensor, shared: Tensor) -> Tensor:
    """Heads that share keys and values are stacked as extra rows, so neither is repeated."""
    stacked = per_head.reshape(*shared.shape[:2], -1, per_head.shape[-1])
    return (stacked @ shared).view(*per_head.shape[:3], -1)


def _extent(flags: Tensor, start: int) -> slice:
    places = flags.nonzero()[:, 0] + start
    return slice(int(places[0]), int(places[-1]) + 1) if len(places) else slice(start, start)
