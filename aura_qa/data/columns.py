"""Recognising columns by their usual names, and turning records into a dataset."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetInfo, Features
from datasets.fingerprint import generate_random_fingerprint

from aura_qa.core.errors import InputError, require_choice


@dataclass(frozen=True)
class Schema:
    """`usual` maps each role to the names it goes by, best first. `chosen` overrides them."""

    usual: Mapping[str, Sequence[str]]
    required: Sequence[str]
    chosen: Mapping[str, str]

    def __post_init__(self) -> None:
        for role in self.chosen:
            require_choice("A column's role", role, self.usual)

    def find(self, names: Iterable[str]) -> dict[str, str]:
        """Role to column name, for each role that has a column among `names`."""
        names = list(names)
        present = {_plain(name): name for name in reversed(names)}
        taken = set(map(_plain, self.chosen.values()))
        found = {}
        for role, usual in self.usual.items():
            wanted = [self.chosen[role]] if role in self.chosen else usual
            for name in wanted:
                if _plain(name) in present and (role in self.chosen or _plain(name) not in taken):
                    found[role] = name if name in names else present[_plain(name)]
                    break
        return found

    def header_score(self, row: Sequence[str]) -> int:
        return len(self.find(row))

    def resolve(self, names: Sequence[str], source: str) -> dict[str, str]:
        found = self.find(names)
        for role in (*self.chosen, *self.required):
            if role not in found:
                raise InputError(
                    f"{source} has no {self.chosen.get(role, role)!r} column (it has "
                    f"{', '.join(name[:40] for name in names[:20])}); "
                    f"name the right one with --column {role}=NAME."
                )
        for role in {"context", "text"} & {*found} - {*self.chosen}:
            rivals = Schema({x: [x] for x in self.usual[role]}, (), {}).find(names)
            if len(rivals) > 1 and not {"context", role} & {*rivals}:
                raise InputError(
                    f"{source} could have its {role} in {' or '.join(rivals.values())}; "
                    f"choose with --column {role}=NAME."
                )
        return found


def column_names(records: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def cell_text(value: object) -> str:
    """A cell as text, with Unix line ends. Missing values are empty."""
    if type(value) is str and "\r" not in value:
        return value.strip()
    if value is None or value != value:
        return ""
    if type(value) is float and value.is_integer():
        value = int(value)  # workbooks, and columns of integers with a gap, store 1901 as 1901.0
    return str(value).replace("\r\n", "\n").replace("\r", "\n").strip()


def column_texts(records: Iterable[Mapping[str, Any]], name: str | None, source: str) -> list[str]:
    """Each record's cell as text. With no `name`, all are empty."""
    cells = [record.get(name or "") for record in records]
    if any(issubclass(kind, list | dict) for kind in set(map(type, cells))):
        raise InputError(f"Column {name!r} of {source} holds lists or objects; give it plain text.")
    return list(map(cell_text, cells))


def dataset_records(rows: Dataset) -> list[dict[str, Any]]:
    """The rows as records, with class labels by name and not by number."""
    records: list[dict[str, Any]] = rows.to_list()
    for column, feature in rows.features.items():
        labels = getattr(feature, "feature", feature)
        if isinstance(labels, ClassLabel):
            name = partial(_class_name, labels.names)
            for record in records:
                cell = record[column]
                record[column] = [*map(name, cell)] if type(cell) is list else name(cell)
    return records


def _class_name(names: Sequence[str], number: int | None) -> str | None:
    """-1 stands for no label. A number past the names stays a number."""
    if number is None or number < 0:
        return None
    return names[number] if number < len(names) else str(number)


def to_dataset(columns: Mapping[str, Any]) -> Dataset:
    """A dataset from columns. One whose values have no common type is kept as JSON text."""
    arrays = {}
    for name, values in columns.items():
        try:
            arrays[name] = pa.array(values)
            if "struct<>" in str(arrays[name].type):
                raise pa.ArrowNotImplementedError("Parquet cannot store an empty object")
        except pa.ArrowException, OverflowError:
            arrays[name] = pa.array([json.dumps(value, default=str) for value in values])
        except UnicodeEncodeError as error:
            raise InputError(
                f"Column {name!r} has a broken character in {error.object[:60]!r}; remove it."
            ) from error
    return unhashed(pa.table(arrays))


def unhashed(table: pa.Table, kind: type[Dataset] = Dataset, **options: Any) -> Dataset:
    """Without a fingerprint, `datasets` would pickle the whole table to make one."""
    return kind(table, fingerprint=generate_random_fingerprint(), **options)


def with_columns(
    dataset: Dataset, columns: Mapping[str, Any], *, replacing: Collection[str] = ()
) -> Dataset:
    """`dataset` with these Arrow columns. One that it has already is kept as `source_NAME`."""
    table = dataset.with_format("arrow")[:]
    arrays = dict(zip(table.column_names, table.columns, strict=True))
    for name, values in columns.items():
        if name in arrays and name not in replacing:
            free = name
            while free in arrays:
                free = f"source_{free}"
            arrays[free] = arrays.pop(name)
        arrays[name] = values
    joined = pa.table(arrays)
    kept = {name: kind for name, kind in dataset.features.items() if name not in columns}
    features = Features({**Features.from_arrow_schema(joined.schema), **kept})
    return unhashed(joined, info=DatasetInfo(features=features))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()
