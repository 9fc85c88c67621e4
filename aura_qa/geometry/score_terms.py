"""ROC-AUC and macro-F1 as one term per row, whose mean is the score.

Each term is the score plus the row's first-order influence on it (for AUC, DeLong's placement
value). So `grouped_mean` gives an interval that resamples groups, and the difference of two
models' terms compares them on the same rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

type Array = NDArray[Any]


def auc_terms(is_positive: Array, scores: Array) -> Array:
    """Both classes must be present."""
    ranks, terms = rankdata(scores), np.empty(len(scores))
    for members in (is_positive, ~is_positive):
        others_below = (ranks[members] - rankdata(scores[members])) / (~members).sum()
        placement = others_below if members is is_positive else 1 - others_below
        terms[members] = placement.mean() + (placement - placement.mean()) / members.mean()
    return terms


def macro_f1_terms(labels: Array, predictions: Array) -> Array:
    classes = np.unique(labels)
    is_true, is_predicted = labels[:, None] == classes, predictions[:, None] == classes
    hits, mentions = 2.0 * (is_true & is_predicted), 1.0 * is_true + is_predicted
    f1 = hits.mean(0) / mentions.mean(0)
    return np.asarray((f1 + (hits - f1 * mentions) / mentions.mean(0)).mean(1))
