"""F1 of a classifier on a dataset that has other labels than its own."""

from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
    return _coded_f1(np.argmax(by_target, 0), _codes(references, sources), list(sources))


def f1_scores(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """`macro_f1`, `micro_f1` and `per_label`, over the labels that occur on either side."""
    labels = list({*predictions, *references})
    return _coded_f1(_codes(predictions, labels), _codes(references, labels), labels)


def _codes(names: Sequence[str], labels: Iterable[str]) -> Any:
    code_of = {label: code for code, label in enumerate(labels)}
    return np.fromiter(map(code_of.__getitem__, names), int, len(names))


def _coded_f1(predicted: Any, gold: Any, labels: Sequence[str]) -> dict[str, Any]:
    hits, guesses, truths = (
        np.bincount(codes, minlength=len(labels)).tolist()
        for codes in (gold[predicted == gold], predicted, gold)
    )
    counts = sorted(zip(labels, hits, guesses, truths, strict=True))
    per_label = {label: 2 * hit / sum(sizes) for label, hit, *sizes in counts if sum(sizes)}
    return {
        "macro_f1": fmean(per_label.values()),
        "micro_f1": sum(hits) / len(gold),
        "per_label": per_label,
    }


def require_mapped(references: Iterable[str], targets: Collection[str]) -> None:
    for label in dict.fromkeys(references):
        if label not in targets:
            raise InputError(
                f"The label {label!r} is outside the label map ({', '.join(targets)}); "
                "add it to the map, or leave its rows out."
            )


def _score_matrix(scores: Any, rows: int, columns: int) -> Any:
    widths = scores.shape[1:] if isinstance(scores, np.ndarray) else set(map(len, scores))
    if not rows or len(scores) != rows or list(widths) != [columns]:
        raise InputError(
            f"Expected {columns} scores for each of {rows} references; "
            "give one score per label, in the order of source_labels."
        )
    matrix = np.asarray(scores, float)
    if len(broken := np.flatnonzero(np.isnan(matrix))):
        row = broken[0] // columns
        raise InputError(f"Prediction {row} has a score that is no number; check the model.")
    return matrix
