"""Forms on which people check a build: its passages' emotions, and its questions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.building.candidates import KEPT
from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.core.journal import chunks
from aura_qa.core.report import Report, Table
from aura_qa.core.survey_forms import (
    ITEM,
    Form,
    Question,
    write_mturk_batch,
    write_mturk_form,
    write_rater_sheet,
)

Row = Mapping[str, Any]

_YES_OR_NO = {"yes": "", "no": ""}
CRITERIA = {
    "answerable": "Does the passage alone give one clear answer to the question?",
    "grounded": "Is the question about this passage, with no need for outside knowledge?",
    "non_trivial": "Does answering take more than copying a phrase from the passage?",
}
FORMS = {
    "emotions": Form(
        "What is the passage's tone?",
        "Read each passage, and judge its tone as a whole. The passages come from old books.",
        shown=("passage",),
        questions=(Question("dominant", "Is {feeling} its dominant tone?", _YES_OR_NO),),
        quoted=("feeling",),
    ),
    "questions": Form(
        "Is this a good reading question?",
        "Read each passage and its question, judge the question, and then answer it.",
        shown=("passage", "question"),
        questions=(
            *(Question(name, prompt, _YES_OR_NO) for name, prompt in CRITERIA.items()),
            Question("reply", "Your answer, in one to three words, or a dash if there is none:"),
        ),
    ),
}
# Only the difficulty filter's rejects compare with the questions that it kept.
_FILTERED = {KEPT: True, "surplus": True, "small_right": False, "writer_wrong": False}


def survey_items(
    passages: Dataset, candidates: Dataset, *, each: int = 75, seed: int = 0
) -> Dataset:
    """The survey's key: for each form and emotion, up to `each` accepted and as many rejected."""
    if each < 1:
        raise InputError(f"--each cannot be {each}; give 1 or more.")
    filtered = [row for row in candidates.to_list() if row["status"] in _FILTERED]
    items = [
        *_sample("emotions", passages.to_list(), lambda row: row["confirmed"], each, seed),
        *_sample("questions", filtered, lambda row: _FILTERED[row["status"]], each, seed),
    ]
    if not items:
        raise InputError("The build has nothing to check; build more questions first.")
    return Dataset.from_list(items)


def _sample(
    form: str, rows: Sequence[Row], is_accepted: Callable[[Row], bool], each: int, seed: int
) -> list[dict[str, Any]]:
    """In an order that tells a rater nothing about the models' verdicts."""
    named = {f"q{digest(form, seed, x['passage_id'], x.get('question'))[:10]}": x for x in rows}
    counts, items = Counter[tuple[str, bool]](), []
    for name, row in sorted(named.items()):
        counts[stratum := (row["emotion"], is_accepted(row))] += 1
        if counts[stratum] <= each:
            feeling = "a neutral attitude" if row["emotion"] == "neutral" else row["emotion"]
            items.append(
                {ITEM: name, "form": form, "emotion": row["emotion"], "accepted": stratum[1]}
                | {"feeling": feeling, "passage": row["context"], "votes": row.get("votes", [])}
                | {column: row.get(column, "") for column in ("question", "answer")}
            )
    # Rare strata fill last, so they would otherwise gather on the last sheets.
    return sorted(items, key=lambda item: digest(item[ITEM]))


def write_survey(folder: Path, items: Dataset, sheet_size: int) -> None:
    by_form = defaultdict(list)
    for item in items.to_list():
        by_form[item["form"]].append(item)
    for name, own in by_form.items():
        for number, sheet in enumerate(chunks(own, sheet_size), 1):
            write_rater_sheet(folder / "sheets" / f"{name}-{number:02}.csv", FORMS[name], sheet)
        write_mturk_batch(folder / f"mturk_batch_{name}.csv", FORMS[name], chunks(own, 1))
        write_mturk_form(folder / f"mturk_form_{name}.html", FORMS[name], 1)


def export_report(items: Dataset, folder: Path) -> Report:
    rows = items.to_list()
    counts = Counter((row["emotion"], row["form"], row["accepted"]) for row in rows)
    table = [
        (
            emotion,
            *(counts[emotion, form, accepted] for form in FORMS for accepted in (True, False)),
        )
        for emotion in sorted({row["emotion"] for row in rows})
    ]
    summary = [
        f"The forms hold {len(rows):,} items. Have three people rate each, and never show them "
        "the key, rows.parquet.",
        f"Then run: aura-qa survey score {folder} ANSWERS",
    ]
    header = ("Passages confirmed", "Passages rejected", "Questions retained", "Filtered out")
    return Report("Survey", summary, [Table("Items", ("Emotion", *header), table)])
