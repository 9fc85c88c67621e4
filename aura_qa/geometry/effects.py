"""How features and attention maps differ between emotions."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from pandas import DataFrame

from aura_qa.core.hashing import digest
from aura_qa.geometry.score_terms import Array


def cohens_d(values: DataFrame, emotions: Array) -> dict[str, dict[str, float]]:
    """Per column and emotion, that emotion against all other rows, over the pooled deviation.

    Missing values are left out. Columns are ordered by their variance across emotions.
    """
    effects = {}
    for emotion in np.unique(emotions).tolist():
        own, rest = values[emotions == emotion], values[emotions != emotion]
        squares = own.var(ddof=0) * own.count() + rest.var(ddof=0) * rest.count()
        pooled = (squares / (values.count() - 2)) ** 0.5
        effects[emotion] = (own.mean() - rest.mean()) / pooled.where(pooled > 0)
    table = DataFrame(effects)
    return dict(table.loc[table.var(axis=1).sort_values(ascending=False).index].to_dict("index"))


def difference_map(first: Array, second: Array) -> Array:
    """`first - second`, each row z-scored over the cells that either map can see. Else NaN."""
    change = np.ma.masked_array(first - second, mask=(first <= 0) & (second <= 0))
    centred, spread = change - change.mean(1, keepdims=True), change.std(1, keepdims=True)
    return np.asarray((centred / spread.filled(0).clip(min=1e-12)).filled(np.nan))


def compare_maps(maps: Array, emotions: Array, groups: list[str], seed: int = 0) -> dict[str, Any]:
    """Each emotion's mean map, and how well the differences repeat on other passages.

    Z-scoring makes noise look as vivid as an effect. So `replication` correlates each pair's
    difference map between two halves of the groups; it is near 0 for noise.
    """
    shuffled = sorted(set(groups), key=lambda group: digest("halves", seed, group))
    first_half = np.isin(groups, shuffled[::2])
    halves = [_mean_maps(maps[half], emotions[half]) for half in (first_half, ~first_half)]
    shared = sorted(set(halves[0]) & set(halves[1]))
    replication = [
        {
            "pair": pair,
            "correlation": _correlation(*(difference_map(x[pair[0]], x[pair[1]]) for x in halves)),
        }
        for pair in combinations(shared, 2)
    ]
    return {"mean": _mean_maps(maps, emotions), "replication": replication}


def _mean_maps(maps: Array, emotions: Array) -> Mapping[str, Array]:
    return {x: maps[emotions == x].mean(0, dtype=float) for x in np.unique(emotions).tolist()}


def _correlation(first: Array, second: Array) -> float:
    """Of z-scores, whose mean is already zero."""
    scale = np.sqrt(np.nansum(first**2) * np.nansum(second**2))
    return float(np.nansum(first * second) / scale) if scale else 0.0
