"""Any table that has a text column, read whole or as a stream."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from datasets import Dataset, IterableDataset
from huggingface_hub import HfApi

from aura_qa.core.errors import InputError, first_line, require_choice
from aura_qa.core.hashing import digest
from aura_qa.core.names import is_hub_id
from aura_qa.data import labelled, labelled_sets, qa
from aura_qa.data.columns import Schema, column_names, to_dataset
from aura_qa.data.qa_forms import question_records
from aura_qa.data.sample import SAMPLE
from aura_qa.data.sources import (
    choose_split,
    is_known,
    loading_dataset,
    named_split,
    open_splits,
    reads_as_pattern,
)
from aura_qa.data.tables import table_format

_TEXT_NAMES = ("context", *labelled.USUAL_NAMES["text"], *qa.USUAL_NAMES["context"])
_STREAMED = {".jsonl": "json", ".ndjson": "json", ".parquet": "parquet", ".txt": "text"}


def text_column(names: Sequence[str], chosen: str | None = None) -> str:
    return _schema(chosen).resolve(names, "The data")["text"]


def load_texts(
    source: str | Path, *, split: str | None, columns: Mapping[str, str], **location: Any
) -> Dataset:
    """A QA set as `load_qa` gives it, a known labelled set likewise, or any table as it is."""
    if source == SAMPLE or is_known(source, qa.KNOWN_SETS):
        return qa.load_qa(source, split=split, **location)
    if is_known(source, labelled_sets.KNOWN_SETS):
        return labelled.load_labelled(source, split=split, **location)
    schema = _schema(columns.get("text"))
    if set(columns) - {"text"}:
        return qa.load_qa(source, split=split, columns=columns, **location)
    splits = open_splits(source, {}, schema.header_score, **location)
    split = choose_split(source, splits, split)
    records = list(question_records(splits[split]()))
    if not columns:
        with suppress(InputError):  # it is not a QA set
            return named_split(qa.qa_dataset(records, str(source)), split)
    names = column_names(records)
    schema.resolve(names, str(source))
    return named_split(to_dataset({name: [x.get(name) for x in records] for name in names}), split)


def open_stream(
    source: str | Path,
    *,
    split: str | None = None,
    config: str | None = None,
    revision: str | None = None,
) -> IterableDataset:
    """One split of a Hub dataset, a folder or a file, which is read as it is used."""
    with loading_dataset(source) as name:
        if Path(name).is_file():
            require_choice("A streamed file's type", table_format(Path(name)), _STREAMED)
            reader, files = _STREAMED[table_format(Path(name))], glob.escape(name)
            return datasets.load_dataset(reader, data_files=files, split="train", streaming=True)
        if reads_as_pattern(name):
            raise InputError(
                f"{name} cannot be streamed, as its path reads as a pattern; rename it."
            )
        splits = datasets.load_dataset(name, config, revision=revision, streaming=True)
        return splits[choose_split(source, splits, split)]


def arrow_tables(
    rows: Dataset | IterableDataset, size: int, source: str | Path
) -> Iterator[pa.Table]:
    with loading_dataset(source):
        try:
            yield from rows.with_format("arrow").iter(size)
        except TypeError as error:
            # A stream's types are those of its first block.
            raise InputError(
                f"A column of {source} changes its type part-way ({first_line(error)}); "
                "save it as Parquet."
            ) from error


def stored_state(source: str | Path, revision: str | None = None) -> str:
    """What changes when a file, a folder or a Hub dataset does, without reading it."""
    path = Path(source).expanduser()
    if is_hub_id(source) and not path.exists():
        with loading_dataset(source) as name:
            return str(HfApi().dataset_info(name, revision=revision).sha)
    files = (file for file in (path, *sorted(path.rglob("*"))) if file.is_file())
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _schema(chosen: str | None) -> Schema:
    return Schema({"text": _TEXT_NAMES}, ("text",), {"text": chosen} if chosen else {})
