"""`load_labelled`: texts with one or several labels each, from any label set."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.data.columns import (
    Schema,
    cell_text,
    column_names,
    column_texts,
    dataset_records,
    to_dataset,
)
from aura_qa.data.labelled_sets import KNOWN_SETS, text_records
from aura_qa.data.sources import (
    UNSPLIT,
    Purpose,
    Splits,
    choose_split,
    named_split,
    open_splits,
)
from aura_qa.data.tables import Record

USUAL_NAMES = {
    "id": ("id", "comment_id", "tweet_id", "text_id"),
    "text": (
        *("text", "sentence", "tweet", "comment", "utterance", "content", "message", "review"),
        *("post", "body", "headline", "comment_text", "tweet_text"),
    ),
    "labels": (
        *("labels", "label_text", "label_name", "label", "emotions", "emotion", "sentiment"),
        *("categories", "category", "classes", "class", "tags", "tag", "target"),
    ),
    "group": ("group", "dialogue_id", "conversation_id", "thread_id"),
}
_TICKS = {"1", "true", "yes", "y", "x"}
_BLANKS = {"0", "false", "no", "n", ""}
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null"}
_QUOTES = "'\"\u2018\u2019\u201c\u201d"
_DISTINCT_CELLS = 4096
_NOT_A_LABEL = "example_very_unclear"  # a rater's flag in GoEmotions' raw files

_log = logging.getLogger(__name__)


def load_labelled(
    source: str | Path,
    *,
    config: str | None = None,
    split: str | None = None,
    revision: str | None = None,
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    purpose: Purpose | None = None,
) -> Dataset:
    """Load texts as `id`, `text`, `labels` (sorted, lower-case names) and any further columns.

    `source` is a file, a folder, a Hub id or one of `KNOWN_SETS`. `columns` names columns that
    are not recognised, as in `{"text": "Tweet"}`, or `{"labels": "joy,anger"}` for one 0/1 column
    per label. With several splits and no `split`, `purpose` picks the one to train or to test on.
    Rows without a text or a label are kept; each stage skips and counts them.
    """
    location = {"config": config, "revision": revision, "data_dir": data_dir}
    splits = labelled_splits(source, columns=columns, **location)
    name = choose_split(source, splits, split, purpose)
    return named_split(_labelled_dataset(splits[name](), str(source), columns or {}), name)


def load_labelled_splits(source: str | Path, **location: Any) -> dict[str, Dataset]:
    splits = labelled_splits(source, **location)
    return {name: _labelled_dataset(read(), str(source), {}) for name, read in splits.items()}


def labelled_splits(
    source: str | Path, *, columns: Mapping[str, str] | None = None, **location: Any
) -> Splits:
    path = Path(source).expanduser()
    for entry in KNOWN_SETS.values():
        # Most published files have no header, so only their own reader makes sense of them.
        published = path.parent.name == entry.folder and path.name in entry.files.values()
        if published and entry.read and path.is_file():
            return {UNSPLIT: partial(entry.read, path)}
    schema = Schema(USUAL_NAMES, (), columns or {})
    return open_splits(source, KNOWN_SETS, schema.header_score, **location)


def as_labelled(dataset: Dataset) -> Dataset:
    """Bring any dataset with recognisable columns to the form that `load_labelled` gives."""
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"Expected a datasets.Dataset, not {type(dataset).__name__}; "
            "pass one split of load_labelled."
        )
    return _labelled_dataset(dataset_records(dataset), "The dataset", {})


def label_problem(row: Mapping[str, Any]) -> str | None:
    """Why a labelled row cannot be judged or trained on, if it cannot."""
    return "no_text" if not row["text"] else None if row["labels"] else "no_label"


def label_names(cell: Any) -> list[str]:
    """The labels in a cell: a list, a printed list, or names between commas, bars or semicolons."""
    return sorted(set(_label_parts(cell)))


def _label_parts(cell: Any) -> list[str]:
    parts = map(cell_text, cell) if isinstance(cell, list) else _split_labels(cell_text(cell))
    return [name for name in map(_label_name, parts) if name not in _MISSING]


@lru_cache(_DISTINCT_CELLS)
def _split_labels(text: str) -> tuple[str, ...]:
    if printed := re.fullmatch(r"\[(.*)\]|\((.*)\)|\{(.*)\}", text, re.DOTALL):
        # NumPy prints its items with only a space between them.
        inside = printed[1] or printed[2] or printed[3] or ""
        text = re.sub(r"""(?<=['"])\s+(?=['"])|(?<=[\d.])\s+(?=\d)""", ",", inside)
    return tuple(part.strip().strip(_QUOTES) for part in re.split("[,;|\n]", text))


@lru_cache(_DISTINCT_CELLS)
def _label_name(part: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", part.lower()).split())
    # A column of numbers with one gap is often stored as floats.
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)


def _labelled_dataset(records: list[Record], source: str, chosen: Mapping[str, str]) -> Dataset:
    records = list(text_records(records))
    if not records:
        raise InputError(f"{source} has no rows; give data with at least one labelled text.")
    names = column_names(records)
    one_hot = _one_hot_columns(records, names, chosen, source)
    if one_hot:
        chosen = {role: name for role, name in chosen.items() if role != "labels"}
        names = [name for name in names if name not in one_hot]
    usual = {**USUAL_NAMES, "labels": ()} if one_hot else USUAL_NAMES
    found = Schema(usual, ("text",) if one_hot else ("text", "labels"), chosen).resolve(
        names, source
    )

    def texts(role: str) -> list[str]:
        return column_texts(records, found.get(role), source)

    if one_hot:
        ticked = ([name for name in one_hot if _mark(x, name) in _TICKS] for x in records)
        cells = list(map(_label_parts, ticked))
    else:
        cells = [_label_parts(record.get(found["labels"])) for record in records]
        _refuse_vectors(cells, found["labels"], source)
    contents = texts("text")
    table: dict[str, Any] = {
        "id": _distinct_ids(texts("id"), contents),
        "text": contents,
        "labels": pa.array([sorted(set(cell)) for cell in cells], pa.list_(pa.string())),
    }
    if "group" in found:
        table["group"] = [
            group or id_ for group, id_ in zip(texts("group"), table["id"], strict=True)
        ]
    for name in names:
        if name not in found.values():
            extra = f"source_{name}" if name in USUAL_NAMES else name
            table[extra] = [record.get(name) for record in records]
    return to_dataset(table)


def _mark(record: Record, name: str) -> str:
    return _plain_mark(cell_text(record.get(name)))


@lru_cache(_DISTINCT_CELLS)
def _plain_mark(text: str) -> str:
    return re.sub(r"^([01])([.,]0*)?(e\+?0+)?$", r"\1", text.lower())


def _one_hot_columns(
    records: list[Record], names: Sequence[str], chosen: Mapping[str, str], source: str
) -> list[str]:
    """The columns that each stand for one label. There are none if one column holds the labels."""
    found = Schema(USUAL_NAMES, (), chosen).find(names)
    is_sure = "labels" in chosen or re.match("label|emotion", found.get("labels", ""), re.I)
    if "labels" in found and is_sure:
        return []
    if "labels" in chosen:
        listed = {name: [name] for name in map(str.strip, chosen["labels"].split(","))}
        matched = Schema(listed, (), {}).find(names)
        one_hot = list(matched.values()) if len(matched) == len(listed) else []
    else:
        others = (name for name in names if name not in (*found.values(), _NOT_A_LABEL))
        one_hot = [name for name in others if _looks_binary(records, name)]
    if len(one_hot) < 2:
        return []
    if "labels" in found:
        raise InputError(
            f"{source} could have its labels in {found['labels']!r}, or in the columns "
            f"{', '.join(one_hot[:10])}; choose with --column labels=NAME or labels=A,B."
        )
    for name in one_hot:
        if stray := {_mark(record, name) for record in records} - _TICKS - _BLANKS:
            raise InputError(
                f"Column {name!r} of {source} has {min(stray)[:40]!r} among its 0s and 1s; "
                "correct it, or list the label columns with --column labels=A,B."
            )
    if "labels" not in chosen:
        _log.warning(
            "%s: reading the columns %s as labels; choose others with --column labels=A,B.",
            source,
            ", ".join(one_hot),
        )
    return one_hot


def _looks_binary(records: list[Record], name: str) -> bool:
    """By most cells and not by all, so that one slip cannot make a label vanish."""
    filled = [mark for record in records if (mark := _mark(record, name))]
    return bool(filled) and 2 * sum(mark in _TICKS or mark in _BLANKS for mark in filled) >= len(
        filled
    )


def _refuse_vectors(cells: list[list[str]], name: str, source: str) -> None:
    if all(len(cell) > 1 and set(cell) <= {"0", "1"} for cell in cells):
        raise InputError(
            f"Column {name!r} of {source} holds vectors of 0s and 1s, which name no labels; "
            "list the names, or give each label a column."
        )


def _distinct_ids(given: list[str], texts: list[str]) -> list[str]:
    """A row without an id gets a digest of its text, and repeats are numbered."""
    ids = [id_ or digest(text) for id_, text in zip(given, texts, strict=True)]
    taken, repeats = set(ids), Counter[str]()
    if len(taken) == len(ids):
        return ids
    for row, id_ in enumerate(ids):
        repeats[id_] += 1
        if repeats[id_] > 1:
            while f"{id_}#{repeats[id_]}" in taken:
                repeats[id_] += 1
            ids[row] = f"{id_}#{repeats[id_]}"
    return ids
