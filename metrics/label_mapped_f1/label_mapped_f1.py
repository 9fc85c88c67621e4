"""The `label_mapped_f1` metric."""

from collections.abc import Iterable, Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from aura_qa.core.errors import InputError
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.metrics.label_maps import LABEL_MAPS, LabelMap
from aura_qa.metrics.mapped_scores import mapped_f1

_INPUTS = f"""
Args:
    predictions: for each text, a score per source label (logits or probabilities).
    references: each text's label in the target dataset, as a name or a list of one name.
    label_map: a dict from each target label to its source labels ("*" for all others), or one of
        {", ".join(LABEL_MAPS)}.
    source_labels: the names of the score columns. GoEmotions' 28 labels by default.
Returns:
    macro_f1, micro_f1, and per_label F1, each from 0 to 1.
"""


class LabelMappedF1(evaluate.Metric):  # type: ignore[misc]
    """F1 of a classifier on a dataset with other labels."""

    def _info(self) -> evaluate.MetricInfo:
        scores, name = datasets.List(datasets.Value("float64")), datasets.Value("string")
        return evaluate.MetricInfo(
            description="Zero-shot F1, after mapping a classifier's labels to another dataset's.",
            citation="",
            inputs_description=_INPUTS,
            features=[
                datasets.Features(predictions=scores, references=references)
                for references in (name, datasets.List(name))
            ],
        )

    def compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> Any:
        """The scores of the rows added so far, and of any given here."""
        is_all = self.writer is None and self.num_process == 1 and references is not None
        if is_all and isinstance(predictions, np.ndarray) and predictions.ndim == 2:
            # Storing the rows and reading them back would take far longer than scoring them.
            return self._compute(predictions, references, **options)
        return super().compute(predictions=predictions, references=references, **options)

    def _compute(
        self,
        predictions: Any,
        references: Iterable[str | Sequence[str]],
        label_map: str | LabelMap = "",
        source_labels: Sequence[str] = GOEMOTIONS_LABELS,
    ) -> dict[str, Any]:
        gold = [x if isinstance(x, str) else _only(x, row) for row, x in enumerate(references)]
        return mapped_f1(predictions, gold, label_map, source_labels)


def _only(labels: Any, row: int) -> Any:
    listed = np.atleast_1d(labels).tolist()
    if len(listed) != 1:
        raise InputError(f"Reference {row} has {len(listed)} labels; give exactly one.")
    return listed[0]
