"""Raters' answers, from filled-in sheets and from Mechanical Turk's result files."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aura_qa.core.errors import InputError
from aura_qa.core.survey_forms import ITEM, RATER, Form, Question

Records = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Answer:
    """`rater` is a number, so that no name or worker id reaches the results."""

    rater: int
    item: str
    values: Mapping[str, str]


@dataclass(frozen=True)
class _Entry:
    rater: str
    item: str
    cells: Mapping[str, str]
    rejected: bool = False


def header_score(row: Sequence[str]) -> int:
    """How much a row looks like the header of a file of answers, for `read_table`."""
    return len(
        {ITEM, RATER, "workerid", f"input.{ITEM}_1"} & {cell.strip().lower() for cell in row}
    )


def read_answers(
    files: Mapping[str, Records], form: Form, items: Collection[str]
) -> tuple[list[Answer], Counter[str]]:
    """The answers in each named file's records, and how many were left out for which reason."""
    answers: dict[tuple[int, str], Answer] = {}
    raters: dict[str, int] = {}
    left_out = Counter[str]()
    for source, records in files.items():
        for entry in _entries(source, records, form):
            if entry.item not in items:
                raise InputError(
                    f"{source} has the item {entry.item!r}, which is not in this survey; "
                    "name the folder that its sheet was exported to."
                )
            chosen = (entry.cells[one.name] for one in form.questions if one.choices)
            if entry.rejected or not all(chosen):
                left_out["rejected" if entry.rejected else "unanswered"] += 1
                continue
            where = f"{source} (item {entry.item})"
            values = {one.name: _value(one, entry.cells[one.name], where) for one in form.questions}
            rater = raters.setdefault(entry.rater, len(raters) + 1)
            if (rater, entry.item) in answers:
                left_out["repeated"] += 1
            else:
                answers[rater, entry.item] = Answer(rater, entry.item, values)
    if not answers:
        raise InputError("The files hold no answers; give the sheets that the raters filled in.")
    return list(answers.values()), left_out


def _entries(source: str, records: Records, form: Form) -> Iterator[_Entry]:
    rows = [_plain(record) for record in records]
    names = [question.name for question in form.questions]
    if f"input.{ITEM}_1" in rows[0]:
        for number, row in enumerate(rows):
            yield from _task_entries(row, names, f"{source} {number}")
        return
    if missing := next((name for name in (ITEM, *names) if name not in rows[0]), None):
        raise InputError(
            f"{source} has no {missing!r} column; give a sheet with its exported header, "
            "or the results of a Mechanical Turk batch."
        )
    # People write their name once. A sheet without one stands for a rater of its own.
    rater = next((row[RATER] for row in rows if row.get(RATER)), source)
    for row in rows:
        rater = row.get(RATER) or rater
        yield _Entry(rater.lower(), row.get(ITEM, "").lower(), {x: row.get(x, "") for x in names})


def _task_entries(row: dict[str, str], names: Sequence[str], anonymous: str) -> Iterator[_Entry]:
    given = {key.removeprefix("answer."): row[key] for key in row if key.startswith("answer.")}
    if packed := given.get("taskanswers"):
        try:
            given = _plain(json.loads(packed)[0])
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            raise InputError(
                "A cell of Answer.taskAnswers is damaged; download it again."
            ) from error
    # A group of radio buttons comes as one value, or as true or false under `NAME.VALUE`.
    ticked = (key.partition(".") for key, cell in given.items() if cell.lower() == "true")
    given |= {name: value for name, _, value in ticked if value}
    rejected = row.get("assignmentstatus", "").lower() == "rejected"
    place = 1
    while item := row.get(f"input.{ITEM}_{place}"):
        cells = {name: given.get(f"{name}_{place}", "") for name in names}
        yield _Entry(row.get("workerid") or anonymous, item, cells, rejected)
        place += 1


def _plain(record: Mapping[str, Any]) -> dict[str, str]:
    """Text cells under lower-case names, with nested ones as `outer.inner`."""
    cells: dict[str, str] = {}
    for name, cell in record.items():
        if isinstance(cell, Mapping):
            cells |= _plain({f"{name}.{inner}": value for inner, value in cell.items()})
        else:
            cells[name.strip().lower()] = "" if cell is None else str(cell).strip()
    return cells


def _value(question: Question, cell: str, where: str) -> str:
    """The choice that a cell names by value, by caption or by both: `4`, `4.0`, `4 - strongly`."""
    if not question.choices:
        return cell
    written = re.findall(r"\w+|^-", re.sub(r"^(\d+)[.,]0+$", r"\1", cell.lower()))
    for value, caption in question.choices.items():
        spellings = (value, caption, f"{value} {caption}")
        if written and written in (spelling.lower().split() for spelling in spellings):
            return value
    raise InputError(
        f"{where} has the {question.name} {cell!r}; use one of {', '.join(question.choices)}, "
        "or leave it empty."
    )
