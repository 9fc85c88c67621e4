"""F1 of a classifier on a dataset that has other labels than its own."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score

from aura_qa.core.errors import InputError
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.metrics.label_maps import LabelMap, resolve_label_map


def mapped_f1(
    scores: ArrayLike,
    references: Sequence[str],
    label_map: str | LabelMap,
    source_labels: Sequence[str] = GOEMOTIONS_LABELS,
) -> dict[str, Any]:
    """Predict for each row the target label with the highest-scoring source, and score that."""
    sources = resolve_label_map(label_map, source_labels)
    require_mapped(references, sources)
    matrix = _score_matrix(scores, len(references), len(source_labels))
    columns = {label: column for column, label in enumerate(source_labels)}
    by_target = [matrix[:, [columns[name] for name in names]].max(1) for names in sources.values()]
    return f1_scores(np.array(list(sources))[np.argmax(by_target, 0)].tolist(), references)


def f1_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """`macro_f1`, `micro_f1` and `per_label`, over the labels that occur on either side."""
    labels, codes = np.unique([predictions, references], return_inverse=True)
    predicted, gold = codes.reshape(2, -1)
    per_label = f1_score(gold, predicted, average=None)
    return {
        "macro_f1": float(per_label.mean()),
        "micro_f1": float(np.mean(predicted == gold)),
        "per_label": dict(zip(labels.tolist(), per_label.tolist(), strict=True)),
    }


def require_mapped(references: Iterable[str], targets: Collection[str]) -> None:
    for label in references:
        if label not in targets:
            raise InputError(
                f"The label {label!r} is outside the label map ({', '.join(targets)}); "
                "add it to the map, or leave its rows out."
            )


def _score_matrix(scores: Any, rows: int, columns: int) -> Any:
    if not rows or len(scores) != rows or any(len(row) != columns for row in scores):
        raise InputError(
            f"Expected {columns} scores for each of {rows} references; "
            "give one score per label, in the order of source_labels."
        )
    matrix = np.asarray(scores, float)
    if len(broken := np.flatnonzero(np.isnan(matrix).any(1))):
        raise InputError(f"Prediction {broken[0]} has a score that is no number; check the model.")
    return matrix
