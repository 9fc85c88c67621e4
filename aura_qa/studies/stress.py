"""`stress_test`: the same questions under every tone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.emotions import EMOTIONS, ORIGINAL
from aura_qa.core.errors import InputError, require_choice
from aura_qa.data.groups import column
from aura_qa.data.qa import as_qa
from aura_qa.metrics.answers import SCORES
from aura_qa.models.llm import LLM
from aura_qa.reading.evaluation import QAResult, Reader, evaluate_qa, reading_summary
from aura_qa.reading.floors import CORRECT_FROM, floor_reason
from aura_qa.studies.tone_effects import (
    CLOSED_BOOK,
    CONTROL,
    by_tone,
    rewritten_tones,
    thin_tones,
    tone_effects,
    verdict,
)
from aura_qa.tones.framing import FRAMING
from aura_qa.tones.rewriting import rewrite_with_drops

NO_PASSAGE = "No passage is given."


def stress_test(
    model: Reader,
    dataset: Dataset,
    *,
    rewriter: str | LLM = FRAMING,
    tones: Sequence[str] = EMOTIONS,
    score: str = "exact_match",
    tolerance: float = 0.05,
    seed: int = 0,
    journal: Path | None = None,
    **reading: Any,
) -> QAResult:
    """Whether the tone of a passage changes a reader's answers.

    `model` is whatever `evaluate_qa` takes, a function of a passage and a question included, and
    `reading` are its further keywords. `dataset` is QA rows, or tone variants with their originals.
    `metrics["verdict"]` is `steady` if no tone can cost more of the `score` than `tolerance`.
    """
    check_settings(score, tolerance)
    rows = stress_rows(dataset, rewriter, tones, seed)
    answered = evaluate_qa(model, rows, seed=seed, journal=journal, **reading)
    metrics = stress_metrics(answered.rows, score, tolerance, seed)
    return QAResult(metrics | {"skipped": answered.metrics["skipped"]}, answered.rows)


def check_settings(score: str, tolerance: float) -> None:
    require_choice("score", score, SCORES)
    if not 0 < tolerance < 1:
        raise InputError(f"The tolerance cannot be {tolerance}; give a share, such as 0.05.")


def stress_rows(dataset: Dataset, rewriter: str | LLM, tones: Sequence[str], seed: int) -> Dataset:
    """The tone variants, and each question once more without its passage."""
    dataset, failed = as_qa(dataset), []
    if not has_variants(dataset):
        names = [tones] if isinstance(tones, str) else tones
        # Phrases that training never sees.
        made = rewrite_with_drops(
            dataset, rewriter, tones=[*names, CONTROL], phrases="test", seed=seed
        )
        dataset, dropped = made.variants, {(drop.passage, drop.tone) for drop in made.drops}
        # Rewrites that failed stay as rows without a passage, so that they are counted.
        failed = [
            row | {"tone": tone, "context": ""}
            for row in dataset.to_list()
            for tone in made.tones
            if row["tone"] == ORIGINAL and (row["context"], tone) in dropped
        ]
    rows = [row for row in dataset.to_list() if row["tone"] != CLOSED_BOOK] + failed
    closed = [
        x | {"tone": CLOSED_BOOK, "context": NO_PASSAGE} for x in rows if x["tone"] == ORIGINAL
    ]
    if not closed:
        raise InputError("The variants have no `original` rows to compare with; add them.")
    return Dataset.from_list(rows + closed)


def has_variants(dataset: Dataset) -> bool:
    return "tone" in dataset.column_names and set(column(dataset, "tone")) != {ORIGINAL}


def stress_metrics(rows: Dataset, score: str, tolerance: float, seed: int) -> dict[str, Any]:
    scored = by_tone(rows.to_list(), score)
    if not rewritten_tones(scored):
        raise InputError(
            "No question was scored both as it is and in a tone; "
            "give a question's variants the same id, and check the rewriter."
        )
    effects, originals = tone_effects(scored, score, seed), list(scored[ORIGINAL].values())
    effects["thin_tones"] = thin_tones(scored, dict.fromkeys(column(rows, "tone")))
    right = sum(row[score] >= CORRECT_FROM for row in originals) / len(originals)
    floor = floor_reason(score, right, reading_summary(originals, seed))
    return effects | {"verdict": verdict(effects, floor, tolerance)}
