"""Streamed attention through the Triton kernels, for the layers that they can express."""

from typing import Any

import torch
import triton
from torch import Tensor

from aura_qa.geometry import kernel
from aura_qa.geometry.streaming import AttentionCall, StreamedAttention
from aura_qa.metrics.attention_reductions import MAP_BINS, Reductions, Tokens
from aura_qa.models.tree_attention import MaskRule

# Each program's own tokens, and how many others it takes in a step.
QUERY_TILES = {"BLOCK": 64, "STEP": 64, "num_warps": 4, "num_stages": 2}
KEY_TILES = {"BLOCK": 64, "STEP": 64, "num_warps": 4, "num_stages": 2}
# For float32 and wide heads, where those would not fit registers or a small GPU's shared memory.
_SMALL_TILES = {"BLOCK": 32, "STEP": 16, "num_warps": 4, "num_stages": 2}
_LEAST_WIDTH, _MOST_ROW_BYTES, _MASK_ROWS = 16, 512, 1024


class FusedAttention(StreamedAttention):
    """A position bias, very wide heads, or queries that skip keys take the blocked path."""

    def __init__(self, tokens: Tokens, *, tail_distance: int, drop_first_token: bool) -> None:
        super().__init__(tokens, tail_distance=tail_distance, drop_first_token=drop_first_token)
        self._tail_distance = tail_distance
        self._ranges: dict[MaskRule, tuple[Tensor, Tensor] | None] = {}

    def __call__(self, call: AttentionCall, *, with_bins: bool) -> tuple[Tensor, Reductions]:
        batch, heads, length, size = call.query.shape
        if call.rule not in self._ranges:
            self._ranges[call.rule] = _visible_ranges(call.rule, self._positions)
        ranges = self._ranges[call.rule]
        width = max(triton.next_power_of_2(size), _LEAST_WIDTH)
        fits = call.value.shape[-1] == size and width * call.query.itemsize <= _MOST_ROW_BYTES
        if ranges is None or call.position_bias is not None or not fits:
            return super().__call__(call, with_bins=with_bins)
        query, key, value = (x.contiguous() for x in (call.query, call.key, call.value))
        output = value.new_empty(batch, length, heads, size)
        sums, normalisers = self.tokens.senders.new_empty(9, batch, heads, length).split([8, 1])
        bins = self.tokens.senders.new_empty(batch, heads, length if with_bins else 1, MAP_BINS)
        shared: dict[str, Any] = {
            "query": query,
            "key": key,
            "senders": self.tokens.senders,
            "key_ranges": ranges[0],
            "sums": sums,
            "normalisers": normalisers,
            "length": length,
            "plane": normalisers.numel(),
            "scaling": call.scaling,
            "HEADS": heads,
            "GROUP": heads // key.shape[1],
            "SIZE": size,
            "WIDTH": width,
            "SOFTCAP": float(call.softcap or 0),
            "enable_fp_fusion": True,  # Triton warns unless this is chosen
        }

        is_heavy = width > 128 or query.itemsize > 2

        def grid(tiles: dict[str, int]) -> tuple[int, int]:
            return batch * heads, triton.cdiv(length, tiles["BLOCK"])

        with torch.cuda.device_of(query):
            kernel.reduce_queries[grid](
                value=value,
                bin_shares=self.tokens.bin_shares,
                output=output,
                bins=bins,
                tail_distance=self._tail_distance,
                DROP_FIRST=self.drop_first_token,
                WITH_BINS=with_bins,
                **shared,
                **_SMALL_TILES if is_heavy else QUERY_TILES,
            )
            kernel.reduce_keys[grid](
                query_ranges=ranges[1], **shared, **_SMALL_TILES if is_heavy else KEY_TILES
            )
        return output, Reductions(*sums, *([bins.mean(1)] if with_bins else []))


def _visible_ranges(rule: MaskRule, positions: Tensor) -> tuple[Tensor, Tensor] | None:
    """The keys that each query sees, and the queries that see each key, as starts and stops.

    None if the rule leaves a gap in any of them.
    """
    found = []
    for is_by_query in (True, False):
        bounds = []
        for some in positions[:, None].split(_MASK_ROWS):
            pair = (some, positions) if is_by_query else (positions, some)
            seen = rule(0, 0, *pair).expand(len(some), len(positions))
            first = torch.where(seen, positions, len(positions)).amin(1)
            stop = torch.where(seen, positions + 1, 0).amax(1)
            if not torch.equal(stop - first, seen.sum(1)):
                return None
            bounds.append(torch.stack([first, stop]))
        found.append(torch.cat(bounds, dim=1).int())
    return found[0], found[1]
