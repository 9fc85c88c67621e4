"""Geometry features of attention weights that are already in memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from aura_qa.core.errors import InputError
from aura_qa.metrics.attention_features import FeatureSettings, layer_features, model_features
from aura_qa.metrics.attention_reductions import HIDDEN, BlockReducer, Tokens, relative_weights

_BLOCK_SIZE = 256
# Wide enough for weights that were rounded to bfloat16.
_ROW_SUM_TOLERANCE = 0.02


@torch.no_grad()
def tensor_features(
    attention: Sequence[Any],
    answer_span: Sequence[int] | None,
    mask: Sequence[int] | None,
    *,
    settings: FeatureSettings,
) -> dict[str, Any]:
    """The features of one row's `(layers, heads, tokens, tokens)` weights, as floats and lists."""
    layers = list(map(_layer_weights, attention))
    widths = {layer.shape[-1] for layer in layers}
    if len(widths) != 1:
        raise InputError("attention needs one or more layers, all over the same tokens.")
    width, device = widths.pop(), layers[0].device
    kept = _unpadded(mask, width)
    counted = settings.counted(len(kept))
    if not counted:
        raise InputError("no token is left to measure; give a longer row.")
    tokens = Tokens.of([counted], [_answer(answer_span, kept)], device)
    reducer = BlockReducer(tokens, block_size=_BLOCK_SIZE, tail_distance=settings.tail_distance)
    features = []
    for layer in layers:
        layer = layer[None, :, kept.start : kept.stop, kept.start : kept.stop]
        sums = reducer.empty(layer.shape[1])
        for queries in reducer.blocks:
            block = _seen_keys(layer[:, :, queries].float())
            keys = slice(0, block.shape[-1])
            logits = _logits(block * tokens.valid[0, keys], tokens.valid[0, queries])
            reducer.add(sums, logits, relative_weights(logits), queries, keys)
        features += layer_features([sums], tokens, settings.top_k)
    return {name: value[0].tolist() for name, value in model_features(features, settings).items()}


def _layer_weights(layer: Any) -> Tensor:
    weights = torch.as_tensor(layer)
    # transformers returns each layer with a batch dimension, which for one row can stay.
    weights = weights.squeeze(0) if weights.ndim == 4 else weights
    if weights.ndim != 3 or weights.shape[1] != weights.shape[2] or not weights.numel():
        raise InputError(
            f"a layer has shape {tuple(weights.shape)}; give each row as "
            "(layers, heads, tokens, tokens)."
        )
    return weights


def _unpadded(mask: Sequence[int] | None, width: int) -> range:
    if mask is None:
        return range(width)
    kept = torch.as_tensor(mask).flatten().nonzero()[:, 0].tolist()
    if len(mask) != width or not kept or kept[-1] - kept[0] + 1 != len(kept):
        raise InputError(f"the mask does not fit; give {width} values with one run of ones.")
    return range(kept[0], kept[-1] + 1)


def _answer(span: Sequence[int] | None, kept: range) -> range:
    if span is None:
        return range(0)
    if len(span) != 2 or not kept.start <= span[0] < span[1] <= kept.stop:
        raise InputError(
            f"the answer span {span} does not fit; give (start, stop) within "
            f"{kept.start} to {kept.stop}, or None."
        )
    return range(int(span[0]) - kept.start, int(span[1]) - kept.start)


def _seen_keys(weights: Tensor) -> Tensor:
    """Checked weights, up to the last key that has any: about half of a causal matrix."""
    if not ((weights.sum(-1) - 1).abs() <= _ROW_SUM_TOLERANCE).all() or weights.amin() < 0:
        raise InputError(
            "each query's weights must be non-negative and sum to 1; give attention after the "
            "softmax, without dropout, and a mask for any padding."
        )
    return weights[..., : int(weights.sum(-2).amax((0, 1)).nonzero()[-1]) + 1]


def _logits(counted: Tensor, is_query: Tensor) -> Tensor:
    if not counted.amax(-1)[:, :, is_query].all():
        raise InputError("a query attends to the first token alone; turn drop_first_token off.")
    # The logarithm of zero takes a CPU many times as long as that of another number.
    is_zero = 1 - counted.sign()
    return counted.add_(is_zero).log2_().add_(is_zero, alpha=HIDDEN).contiguous()
