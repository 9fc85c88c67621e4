"""The `qa_accuracy` metric."""

import datasets
import evaluate

from aura_qa.core.errors import InputError
from aura_qa.metrics.answers import SCORES, score_answer

_INPUTS = """
Args:
    predictions: one reply per question.
    references: each question's gold answers, as a list or a single string.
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
            features=[
                datasets.Features(predictions=text, references=references)
                for references in (datasets.List(text), text)
            ],
        )

    def _compute(
        self, predictions: list[str], references: list[list[str] | str]
    ) -> dict[str, float]:
        gold = [[answers] if isinstance(answers, str) else answers for answers in references]
        if [] in gold:
            raise InputError(f"Reference {gold.index([])} has no answer; leave that row out.")
        rows = list(map(score_answer, predictions, gold))
        return {name: sum(row[name] for row in rows) / len(rows) for name in SCORES}
