"""What the audit's stages share about labelled rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from aura_qa.core.errors import InputError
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


def with_columns(dataset: Dataset, columns: Mapping[str, Sequence[Any]]) -> Dataset:
    """`dataset` with these columns, typed even when empty.

    `text` is replaced. Any other column of the user's that has one of the names becomes `source_*`.
    """
    table = dataset.with_format("arrow")[:].replace_schema_metadata()
    arrays = dict(zip(table.column_names, table.columns, strict=True))
    for name, values in columns.items():
        if name in arrays and name != "text":
            free = name
            while free in arrays:
                free = f"source_{free}"
            arrays[free] = arrays.pop(name)
        arrays[name] = pa.array(values, _COLUMN_TYPES.get(name, pa.string()))
    return Dataset(pa.table(arrays))


def public_name(model: str) -> str:
    """A model's name without its server or its place on disk, for rows that may be published."""
    name = re.sub(r"^openai:([^@]+).*", r"\1", model)
    return Path(name).resolve().name if Path(name).is_dir() else name
