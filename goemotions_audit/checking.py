"""`check_labels`: how poorly each text supports its labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.data.labelled import as_labelled, label_problem
from aura_qa.models.judges import Judgement, RowJudge
from aura_qa.models.llm import LLMPool
from aura_qa.models.prompts import PromptSource
from goemotions_audit.judging import (
    JudgeSource,
    choose_judge,
    context_of,
    is_planned,
    prepare_judge,
    verdict_columns,
)
from goemotions_audit.rows import usable_indices, with_audit_columns

JUDGED = "judged"


def check_labels(
    dataset: Dataset,
    judge: JudgeSource | None = None,
    *,
    suggestions: int = 50,
    prompts: PromptSource = None,
    seed: int = 0,
    pool: LLMPool | None = None,
    journal: Path | None = None,
) -> Dataset:
    """The rows in input order, with `suspicion` (0 to 1, higher is worse) and `suggested`.

    `judge` is a chat or NLI model, `"out-of-fold"` or a `Judge`. By default it is out-of-fold
    classifiers if the rows suffice, and else an NLI model. A judge to which suggestions are extra
    work makes them for the `suggestions` most suspicious rows. A row that could not be judged has
    no `suspicion`, and its `status` says why. A `journal` folder lets training resume.
    """
    if suggestions < 0:
        raise InputError(f"--suggestions cannot be {suggestions}; give 0 or more.")
    dataset = as_labelled(dataset)
    rows = dataset.to_list()
    indices = usable_indices(rows)
    usable = [rows[index] for index in indices]
    chosen = choose_judge(judge, usable, pool=pool, prompts=prompts, seed=seed)
    made = _judge_all(prepare_judge(chosen, usable, journal), len(usable), suggestions)
    by_row = dict(zip(indices, made, strict=True))
    judgements = [by_row.get(index) for index in range(len(rows))]
    columns: dict[str, list[Any]] = {
        "suspicion": [one and _suspicion(one) for one in judgements],
        "suggested": [one and one.suggested for one in judgements],
        "status": [
            next(iter(one.failures.values()), JUDGED) if one else label_problem(row)
            for row, one in zip(rows, judgements, strict=True)
        ],
    }
    return with_audit_columns(dataset, columns | verdict_columns(rows, judgements, chosen))


def _judge_all(judge_rows: RowJudge, count: int, suggestions: int) -> list[Judgement]:
    judgements = judge_rows(range(count))
    flagged = [row for row, one in enumerate(judgements) if _may_be_absent(one)]
    worst = sorted(flagged, key=lambda row: -(_suspicion(judgements[row]) or 0))[:suggestions]
    if wanted := [row for row in worst if judgements[row].suggested is None]:
        for row, again in zip(wanted, judge_rows(wanted, suggest=True), strict=True):
            judgements[row] = replace(judgements[row], suggested=again.suggested)
    return judgements


def _may_be_absent(judgement: Judgement) -> bool:
    return is_planned(judgement) or context_of(judgement) == "absent"


def _suspicion(judgement: Judgement) -> float | None:
    """One less the support of the weakest label."""
    known = [support for support in judgement.support.values() if support is not None]
    return 1 - min(known) if known else None
