"""Books from a folder, a file or a Hub dataset, without Project Gutenberg's own text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import read_text
from aura_qa.core.names import is_hub_id
from aura_qa.data.columns import cell_text
from aura_qa.data.tables import TABLE_SUFFIXES, table_format
from aura_qa.data.texts import arrow_tables, open_stream, text_column

MAX_BOOK_BYTES = 50_000_000

_START = re.compile(
    r"^\*{3} ?START OF TH(E|IS) PROJECT GUTENBERG[^*]{0,300}\*{3}|^\*END\*? ?THE SMALL PRINT.*",
    re.MULTILINE | re.IGNORECASE,
)
_END = re.compile(
    r"^[ *]*END OF (TH(E|IS) )?PROJECT GUTENBERG|^\*{3} ?START: FULL LICENSE",
    re.MULTILINE | re.IGNORECASE,
)
_BOOKS_A_TABLE = 8


@dataclass(frozen=True)
class Book:
    """`problem` says why a book has no `text`."""

    name: str
    text: str = ""
    title: str | None = None
    author: str | None = None
    problem: str | None = None


def read_books(source: str | Path, *, column: str | None = None, **location: Any) -> Iterator[Book]:
    """One book at a time. `location` is the split, config and revision of a dataset."""
    path = Path(source).expanduser()
    if path.is_dir():
        files = [file for file in sorted(path.rglob("[!.]*")) if file.suffix.lower() == ".txt"]
        if not files:
            raise InputError(f"{source} holds no .txt files; name a folder of plain-text books.")
        for file in files:
            yield _from_file(file, file.relative_to(path).as_posix())
    elif path.is_file() and table_format(path) not in {*TABLE_SUFFIXES} - {".txt"}:
        yield _from_file(path, path.name)
    elif path.is_file() or is_hub_id(source):
        tables = arrow_tables(open_stream(source, **location), _BOOKS_A_TABLE, source)
        for number, row in enumerate((row for table in tables for row in table.to_pylist()), 1):
            text = cell_text(row[text_column(list(row), column)])
            yield _from_text(
                f"row {number}", text, *(cell_text(row.get(x)) for x in ("title", "author"))
            )
    else:
        raise InputError(f"{source} does not exist; name a folder of books, a file or a Hub id.")


def _from_file(path: Path, name: str) -> Book:
    try:
        if path.stat().st_size > MAX_BOOK_BYTES:
            return Book(name, problem=f"over {MAX_BOOK_BYTES // 10**6} MB")
        return _from_text(name, cell_text(read_text(path)))
    except OSError as error:
        return Book(name, problem=f"unreadable ({error.strerror or first_line(error)})")


def _from_text(name: str, text: str, title: str | None = None, author: str | None = None) -> Book:
    if len(text) > MAX_BOOK_BYTES:
        return Book(name, problem=f"over {MAX_BOOK_BYTES // 10**6} MB")
    if "\0" in text:
        return Book(name, problem="unreadable (not plain text)")
    start = _START.search(text)
    header, body = (text[: start.start()], text[start.end() :]) if start else ("", text)
    if end := _END.search(body):
        body = body[: end.start()]
    return Book(name, body, title or _field(header, "Title"), author or _field(header, "Author"))


def _field(header: str, name: str) -> str | None:
    found = re.search(rf"{name}: *(.+)", header)
    return found[1].strip() if found else None
