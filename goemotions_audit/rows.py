"""What the audit's stages share about labelled rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.data.columns import with_columns
from aura_qa.data.labelled import label_problem

Row = Mapping[str, Any]

_COLUMN_TYPES = {
    "sample": pa.int64(),
    "support": pa.list_(pa.float64()),
    "suspicion": pa.float64(),
    "verdicts": pa.list_(pa.string()),
}


def usable_indices(rows: Sequence[Row]) -> list[int]:
    usable = [index for index, row in enumerate(rows) if not label_problem(row)]
    if not usable:
        raise InputError("No row has both a text and a label; check the columns, or use --column.")
    return usable


def label_set(rows: Iterable[Row]) -> list[str]:
    return sorted({label for row in rows for label in row["labels"]})


def require_named_labels(labels: Iterable[str]) -> None:
    if number := next((label for label in labels if re.fullmatch(r"-?[\d.]+", label)), None):
        raise InputError(
            f"The label {number!r} is a number, which tells a language model nothing; "
            "replace the numbers with names."
        )


def with_audit_columns(dataset: Dataset, columns: Mapping[str, Sequence[Any]]) -> Dataset:
    """`dataset` with these columns, typed even when empty. Only `text` replaces the user's."""
    typed = {name: pa.array(x, _COLUMN_TYPES.get(name, pa.string())) for name, x in columns.items()}
    return with_columns(dataset, typed, replacing=("text",))
