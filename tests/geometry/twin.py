"""Every feature as its formula reads, in float64 NumPy, from whole attention matrices."""

from collections import defaultdict
from itertools import combinations, pairwise

import numpy as np
import torch
from scipy.special import entr

SUMMARIES = {
    "mean": np.mean,
    "std": np.std,
    "q25": lambda values: np.quantile(values, 0.25),
    "q75": lambda values: np.quantile(values, 0.75),
}


def eager_attention(model, ids):
    """(layers, heads, tokens, tokens) for one unpadded row."""
    stack = model.get_encoder() if model.config.is_encoder_decoder else model
    with torch.no_grad():
        layers = stack(torch.tensor([list(ids)]), output_attentions=True).attentions
    return torch.cat(layers).double().numpy()


def head_features(weights, span, tail_distance, top_k):
    n = len(weights)
    positions = np.arange(n)
    gaps = abs(positions[:, None] - positions)
    received = weights.mean(0)
    top_two = np.sort(np.pad(weights, ((0, 0), (0, 1))))[:, -2:]
    features = {
        "center_of_mass_distance": abs(positions - weights @ positions / weights.sum(1)).mean(),
        "tail_mass": weights[gaps > tail_distance].sum() / n,
        "locality": (weights * gaps).sum() / n,
        "key_entropy": entr(received).sum(),
        "row_entropy": entr(weights).sum() / n,
        "top1_margin": (top_two[:, 1] - top_two[:, 0]).mean(),
        "gini": (n + 1 - 2 * (positions + 1) @ np.sort(received)[::-1]) / n,
        "sink_mass": received[0],
    }
    focus = [np.nan] * 4
    if span:
        to, sent = weights[:, slice(*span)].sum(1), weights[slice(*span)].mean(0)
        spread = entr(to / to.sum()).sum() if to.any() else 0.0
        focus = [to.mean(), spread, entr(sent).sum(), np.sort(sent)[-top_k:].sum()]
    names = ("focus_to", "focus_to_entropy", "focus_from_entropy", "focus_from_topk_mass")
    return features | dict(zip(names, focus, strict=True))


def cosine(first, second):
    return first @ second / (np.linalg.norm(first) * np.linalg.norm(second))


def mean(values):
    return np.mean(values) if len(values) else np.nan


def twin_features(attention, span=None, *, tail_distance=16, top_k=5, drop_first_token=False):
    """The features, with their per-layer and per-head values."""
    if drop_first_token:
        attention = attention[..., 1:, 1:] / attention[..., 1:, 1:].sum(-1, keepdims=True)
        span = span and span[1] > 1 and (max(span[0] - 1, 0), span[1] - 1)
    per_layer, per_head = defaultdict(list), defaultdict(list)
    for layer in attention:
        heads = [head_features(head, span, tail_distance, top_k) for head in layer]
        for stem in heads[0]:
            values = [0.0 if drop_first_token and stem == "sink_mass" else x[stem] for x in heads]
            per_head[stem].append(values)
            for suffix, summary in SUMMARIES.items():
                per_layer[f"{stem}_{suffix}"].append(summary(values))
        received = layer.mean(1)
        tops = [set(np.argsort(-head, kind="stable")[:top_k]) for head in received]
        per_layer["topk_overlap"].append(
            mean([len(a & b) / len(a) for a, b in combinations(tops, 2)])
        )
        per_layer["head_similarity"].append(mean([cosine(*x) for x in combinations(received, 2)]))
    v = attention.mean((1, 2))
    per_layer["persistence"] = [cosine(*pair) for pair in pairwise(v)]
    per_layer["curvature"] = [
        np.linalg.norm(v[layer + 1] - 2 * v[layer] + v[layer - 1]) for layer in range(1, len(v) - 1)
    ]
    return (
        {name: mean(values) for name, values in per_layer.items()}
        | {f"{name}_per_layer": values for name, values in per_layer.items()}
        | {f"{name}_per_head": values for name, values in per_head.items()}
    )


def twin_map(attention):
    """Split each token in 32, so that every bin is a whole number of pieces."""
    n = attention.shape[-1]
    pieces = np.repeat(np.eye(n), 32, axis=0).reshape(32, n, n).sum(1) / 32
    return pieces @ attention[-4:].mean((0, 1)) @ pieces.T * 32 / n


def assert_features_match(actual, expected, tolerance=1e-4):
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=0, atol=tolerance, err_msg=name)
