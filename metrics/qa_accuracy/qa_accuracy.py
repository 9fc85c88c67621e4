"""The `qa_accuracy` metric."""

from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import evaluate

from aura_qa.core.errors import InputError
from aura_qa.metrics.answers import SCORES, score_answer

_INPUTS = """
Args:
    predictions: one reply per question.
    references: each question's gold answers, as a list, a single string
        or SQuAD's {"text": [...]}.
Returns:
    exact_match, f1 and contains, each from 0 to 1.
"""


class QaAccuracy(evaluate.Metric):  # type: ignore[misc]
    """Exact match, token F1 and containment of short answers."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="Exact match, token F1 and containment, after SQuAD's normalisation.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(predictions=text, references=datasets.List(text)),
        )

    def add_batch(self, *, predictions: Any, references: Iterable[Any]) -> None:
        """Add several rows."""
        # Left alone, evaluate forces each reference into the form of the first.
        super().add_batch(predictions=predictions, references=list(map(_listed, references)))

    def add(self, *, prediction: Any = None, reference: Any = None, **plural: Any) -> None:
        """Add one row."""
        row = {"predictions": prediction, "references": reference} | plural
        self.add_batch(predictions=[row["predictions"]], references=[row["references"]])

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        if [] in references:
            raise InputError(f"Reference {references.index([])} has no answer; leave that row out.")
        rows = list(map(score_answer, predictions, references, strict=True))
        return {name: sum(row[name] for row in rows) / len(rows) for name in SCORES}


def _listed(answers: Any) -> Any:
    if isinstance(answers, Mapping):
        return _listed(answers.get("answers", answers.get("text", [])))
    return [answers] if isinstance(answers, str) else answers
