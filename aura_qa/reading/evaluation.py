"""`evaluate_qa`: answer a dataset's questions and score the answers."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.core.statistics import grouped_mean
from aura_qa.data.qa import as_qa, describe_counts, row_problem
from aura_qa.data.tables import Record
from aura_qa.metrics.answers import SCORES, score_answer
from aura_qa.models.loading import Model, Tokenizer, load_model
from aura_qa.reading.answering import ANSWERED, MAX_ANSWER_TOKENS, Answer, answer_questions
from aura_qa.reading.prompt import QAPrompt

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class QAResult:
    """`rows` is the input with `prediction`, `status` and the three scores added.

    `metrics` has each score's mean, their 95% `intervals`, the counts `scored` and `skipped`, the
    `copy_baseline` of `contains`, and the same `per_emotion` and `per_tone` where rows have them.
    """

    metrics: dict[str, Any]
    rows: Dataset


def evaluate_qa(
    model: str | Path | Model,
    dataset: Dataset,
    *,
    tokenizer: Tokenizer | None = None,
    prompt: str | None = None,
    max_new_tokens: int = MAX_ANSWER_TOKENS,
    seed: int = 0,
    journal: Path | None = None,
) -> QAResult:
    """Score a causal model, an encoder-decoder or an adapter on QA rows or tone variants.

    `prompt` is a template with `{context}` and `{question}`. With a `journal` folder, a second
    call continues an interrupted one.
    """
    dataset = as_qa(dataset)
    rows = dataset.select_columns(["context", "question", "answers"]).to_list()
    problems = [row_problem(row) for row in rows]
    usable = [row for row, problem in zip(rows, problems, strict=True) if not problem]
    model, tokenizer = load_model(model, tokenizer)
    replies = iter(
        answer_questions(
            model,
            QAPrompt(tokenizer, prompt),
            [row["context"] for row in usable],
            [row["question"] for row in usable],
            max_new_tokens=max_new_tokens,
            journal=journal,
        )
    )
    answers = [Answer(None, problem) if problem else next(replies) for problem in problems]
    return score_answers(dataset, answers, seed=seed)


def score_answers(dataset: Dataset, answers: Sequence[Answer], *, seed: int = 0) -> QAResult:
    """Score one answer per QA row. Rows without one are counted, never scored as wrong."""
    skipped = dict(Counter(answer.status for answer in answers if answer.status != ANSWERED))
    if sum(skipped.values()) == len(answers):
        raise InputError(f"No row can be scored ({describe_counts(skipped)}); check the data.")
    if skipped:
        logger.warning("Not scored: %s.", describe_counts(skipped))
    rows = dataset.to_list()
    for row, answer in zip(rows, answers, strict=True):
        row |= {"prediction": answer.text, "status": answer.status, **dict.fromkeys(SCORES)}
        if answer.text is not None:
            row |= score_answer(answer.text, row["answers"])
    scored = [row for row in rows if row["status"] == ANSWERED]
    metrics = _summary(scored, seed) | {"skipped": skipped, "copy_baseline": _copy_baseline(scored)}
    for name in ("emotion", "tone"):
        if values := sorted({row.get(name) for row in scored} - {None}):
            metrics[f"per_{name}"] = {
                value: _summary([row for row in scored if row[name] == value], seed)
                for value in values
            }
    return QAResult(metrics, Dataset(pa.Table.from_pylist(rows)))


def _summary(rows: list[Record], seed: int) -> dict[str, Any]:
    groups = [row["group"] for row in rows]
    found = {name: grouped_mean([row[name] for row in rows], groups, seed=seed) for name in SCORES}
    return {
        **{name: estimate["mean"] for name, estimate in found.items()},
        "intervals": {name: [value["low"], value["high"]] for name, value in found.items()},
        "scored": len(rows),
        "groups": len(set(groups)),
    }


def _copy_baseline(rows: list[Record]) -> float:
    """`contains` for a reader that echoes as much of the passage as each real reply is long."""
    hits = 0.0
    for row in rows:
        words = max(len(row["prediction"].split()), 1)
        echo = " ".join(row["context"].split(maxsplit=words)[:words])
        hits += score_answer(echo, row["answers"])["contains"]
    return hits / len(rows)
