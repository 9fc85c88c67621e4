"""One reader for the tables that people save: delimited text, JSON, Parquet and workbooks."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from codecs import BOM_UTF32_BE
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from aura_qa.core.errors import InputError, first_line, require_choice
from aura_qa.core.files import decode
from aura_qa.data import limits
from aura_qa.data.columns import cell_text, dataset_records, unhashed

Record = dict[str, Any]
HeaderScore = Callable[[Sequence[str]], int]

_DELIMITED = (".csv", ".tsv", ".txt")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (*_DELIMITED, *_JSON, *_WORKBOOKS, ".parquet")
_HEADER_SEARCH_ROWS, _ROWS_A_COUNT = 20, 64
_NOT_SPACE = re.compile(r"\S")
_DAMAGED = (pa.ArrowException, CalamineError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error)


class _WrittenNumber(float):
    """A JSON number that prints as it was written, so that an answer of 3.50 keeps its zero."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def table_format(path: Path) -> str:
    """The suffix that names the format, under any .gz or .zip."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix


def read_table(path: Path, header_score: HeaderScore, *, sheet: str | None = None) -> list[Record]:
    """The file's records. Cells of delimited files and workbooks stay text.

    `header_score` counts the wanted column names in a row. The best of the first rows is the
    header, which also settles the separator and skips any title above it.
    """
    suffix = table_format(path)
    require_choice(f"The file type of {path}", suffix, TABLE_SUFFIXES)
    try:
        data = _unpacked(path)
        if not data.strip():
            records = []
        elif suffix == ".parquet":
            records = _parquet_records(path, data)
        elif suffix in _WORKBOOKS:
            records = _workbook_records(path, data, header_score, sheet)
        elif 0 in data[:2] and not data.startswith(BOM_UTF32_BE):
            raise InputError(f"{path} seems to be UTF-16 without its mark; save it as UTF-8.")
        elif suffix in _JSON:
            records = _json_records(path, decode(data))
        else:
            records = _delimited_records(path, decode(data), header_score)
    except (*_DAMAGED, EOFError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}); save it again.") from error
    if not records:
        raise InputError(f"{path} has no rows; give a file with data in it.")
    limits.check_values(path, records)
    return records


def read_tables(paths: Iterable[Path], header_score: HeaderScore) -> dict[str, list[Record]]:
    """The records of these files, and of the tables in these folders, with each file read once."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; check the path.")
        inside = (file for file in sorted(path.rglob("[!.~]*")) if file.is_file())
        files += (
            [path] if path.is_file() else [f for f in inside if table_format(f) in TABLE_SUFFIXES]
        )
    distinct = {file.resolve(): file for file in files}.values()
    return {str(path): read_table(path, header_score) for path in distinct}


def _unpacked(path: Path) -> bytes:
    limits.check_size(path, path.stat().st_size)
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            # Counted first, since the size that a gzip file states can be wrong.
            limits.check_size(path, file.seek(limits.TABLE_BYTES + 1))
        return gzip.decompress(path.read_bytes())
    if path.suffix.lower() != ".zip":
        return path.read_bytes()
    with limits.checked_archive(path, path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files; unpack it and name one.")
        return archive.read(members[0])


def _parquet_records(path: Path, data: bytes) -> list[Record]:
    stored = pq.ParquetFile(pa.BufferReader(data))
    groups = map(stored.metadata.row_group, range(stored.num_row_groups))
    limits.check_size(path, sum(group.total_byte_size for group in groups))
    # Counted too, since a value that many rows repeat is stored once.
    for size in accumulate(batch.nbytes for batch in stored.iter_batches(_ROWS_A_COUNT)):
        limits.check_size(path, size)
    table = stored.read()
    if b"huggingface" in (table.schema.metadata or {}):
        # `datasets` keeps the names of class labels there.
        with suppress(ValueError):  # it has a type that this `datasets` does not know
            return dataset_records(unhashed(table))
    return list(table.to_pylist())


def _json_records(path: Path, text: str) -> list[Record]:
    """Records from a list, from one value after another, or from under a `data` key."""
    decoder = json.JSONDecoder(parse_float=_WrittenNumber)
    records: list[Any] = []
    position = 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path} is not valid JSON at line {error.lineno} ({error.msg}); correct it."
            ) from error
        except RecursionError as error:
            raise limits.too_deep(path) from error
        if isinstance(value, dict) and isinstance(value.get("data"), list):
            value = value["data"]
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} holds bare values; write each row as a JSON object.")
    return (len(records) == 1 and _rows_of_columns(records[0])) or records


def _rows_of_columns(table: Record) -> list[Record] | None:
    """The rows of an object that holds whole columns, as lists or, as pandas writes, by index."""
    columns = [dict(enumerate(x)) if isinstance(x, list) else x for x in table.values()]
    if len(columns) < 2 or not all(
        isinstance(x, dict) and x.keys() == columns[0].keys() for x in columns
    ):
        return None
    return [{name: x[key] for name, x in zip(table, columns, strict=True)} for key in columns[0]]


def _delimited_records(path: Path, text: str, header_score: HeaderScore) -> list[Record]:
    csv.field_size_limit(limits.FIELD_CHARACTERS)

    def rows(delimiter: str, **dialect: Any) -> Any:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)

    try:
        headers = {mark: _find_header(rows(mark), header_score) for mark in ",\t;|"}
    except csv.Error as error:
        raise limits.too_long(path) from error
    delimiter = max(headers, key=lambda mark: headers[mark][:2])
    # A title above the header need not be well-formed.
    lines = io.StringIO(text, newline="")
    titles = csv.reader(lines, delimiter=delimiter)
    grid = list(islice(titles, headers[delimiter][2]))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    try:
        grid += reader
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(path) from error
        if delimiter != "\t":
            raise InputError(
                f"{path} has a stray quote on or before line {titles.line_num + reader.line_num}; "
                "double each quote inside a quoted field."
            ) from error
        grid = []
    # Tab-separated files are often written with no quoting, so their quotes are text.
    if delimiter == "\t" and (not grid or _swallowed_rows(grid)):
        grid = list(rows(delimiter, quoting=csv.QUOTE_NONE))
    return _grid_records(path, grid, header_score)


def _swallowed_rows(grid: list[list[str]]) -> bool:
    """Whether two stray quotes joined lines that are each a whole row of tab-separated cells."""
    return any(
        len(lines := "\t".join(row).split("\n")) > 1
        and all(line.count("\t") == len(row) - 1 > 0 for line in lines)
        for row in grid
    )


def _workbook_records(
    path: Path, data: bytes, header_score: HeaderScore, sheet: str | None
) -> list[Record]:
    if zipfile.is_zipfile(io.BytesIO(data)):
        limits.checked_archive(path, io.BytesIO(data)).close()
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    if sheet is not None:
        require_choice(f"The sheet of {path}", sheet, workbook.sheet_names)
    merges = table_format(path) != ".ods"  # calamine does not read them from that format
    grids = {
        name: _sheet_grid(workbook.get_sheet_by_name(name, load_merged_cells=merges), merges)
        for name in ([sheet] if sheet else workbook.sheet_names)
    }
    scores = {name: _find_header(grid, header_score)[0] for name, grid in grids.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(f"{path} has tables on sheets {', '.join(best)}; choose with --subset.")
    return _grid_records(path, grids[best[0]], header_score)


def _sheet_grid(sheet: CalamineSheet, merges: bool) -> list[list[str]]:
    """A cell merged downwards, such as one passage beside its questions, fills each of its rows."""
    grid = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _find_header(rows: Iterable[list[str]], header_score: HeaderScore) -> tuple[int, int, int]:
    """The score, width and index of the first row that looks most like the header."""
    candidates = [
        (header_score(row), sum(map(bool, row)), index)
        for index, row in enumerate(islice(rows, _HEADER_SEARCH_ROWS))
    ]
    return max(candidates, key=lambda found: (found[0], found[1] > 1), default=(0, 0, 0))


def _grid_records(path: Path, grid: list[list[str]], header_score: HeaderScore) -> list[Record]:
    if not grid:
        return []
    start = _find_header(grid, header_score)[2]
    header = [name.strip() for name in grid[start]]
    if repeated := next((name for name in header if name and header.count(name) > 1), None):
        raise InputError(f"{path} has two columns named {repeated!r}; rename one.")
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    records, padding = [], [""] * len(header)
    for number, row in enumerate(grid[start + 1 :], start + 2):
        cells = list(map(str.strip, row))
        if any(cells[width:]):
            raise InputError(
                f"Row {number} of {path} has more cells than the header; "
                "quote text that holds the separator, or name the extra column."
            )
        if any(cells) and cells != header:
            records.append(record := dict(zip(header, cells + padding, strict=False)))
            record.pop("", None)
    return records
