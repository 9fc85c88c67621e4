"""Means with intervals that resample groups, because rows of one passage are not independent."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

_RESAMPLES = 2000
_CELLS_AT_ONCE = 4_000_000


class Estimate(TypedDict):
    """A mean and its interval. The bounds are None when there is only one group."""

    mean: float
    low: float | None
    high: float | None


def grouped_mean(
    values: ArrayLike, groups: Sequence[str], *, confidence: float = 0.95, seed: int = 0
) -> Estimate:
    """The mean over rows, with a percentile bootstrap over groups."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.bincount(group_of_row, weights=np.asarray(values, dtype=float))
    mean = float(sums.sum() / sizes.sum())
    if len(sizes) < 2:
        return Estimate(mean=mean, low=None, high=None)
    if mean in (0, 1) and not np.ptp(np.asarray(values, dtype=float)):
        # Resampling would claim certainty. This is the exact bound, with a group as one trial.
        unseen = 1 - ((1 - confidence) / 2) ** (1 / len(sizes))
        return Estimate(mean=mean, low=max(mean - unseen, 0), high=min(mean + unseen, 1))
    low, high = stats.bootstrap(
        (sums, sizes),
        lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
        paired=True,
        method="percentile",
        confidence_level=confidence,
        n_resamples=_RESAMPLES,
        batch=max(1, _CELLS_AT_ONCE // len(sizes)),
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return Estimate(mean=mean, low=float(low), high=float(high))


def paired_change(
    differences: ArrayLike, groups: Sequence[str], *, comparisons: int = 1, other_error: float = 0.0
) -> Estimate:
    """The mean of per-row differences, with an interval that holds at 95% for all `comparisons`.

    Most differences are zero, and a bootstrap of the few others raises false alarms. So the
    variance is the sum of the groups' squared totals, as in McNemar's test, plus one so that
    seeing no change is not taken for certainty. `other_error` is an independent standard error.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    sums = np.bincount(group_of_row, weights=np.asarray(differences, dtype=float))
    mean = float(sums.sum() / len(groups))
    if len(sums) < 2:
        return Estimate(mean=mean, low=None, high=None)
    error = float(np.hypot(np.sqrt(sums @ sums + 1) / len(groups), other_error))
    reach = _critical_value(comparisons) * error
    return Estimate(mean=mean, low=mean - reach, high=mean + reach)


def detectable_change(change: Estimate, comparisons: int = 1) -> float | None:
    """The smallest true change that an interval this wide would show four times in five."""
    if change["high"] is None:
        return None
    power = float(stats.norm.ppf(0.8)) / _critical_value(comparisons)
    return (change["high"] - change["mean"]) * (1 + power)


def _critical_value(comparisons: int) -> float:
    return float(stats.norm.isf(0.025 / comparisons))


def format_percent(estimate: Estimate, *, signed: bool = False) -> str:
    """`41.2 (37.0 to 45.1)`, in percentage points."""
    form = "+.1f" if signed else ".1f"
    text = f"{100 * estimate['mean']:{form}}"
    if estimate["low"] is None or estimate["high"] is None:
        return text
    return f"{text} ({100 * estimate['low']:{form}} to {100 * estimate['high']:{form}})"
