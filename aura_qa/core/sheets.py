"""CSV files that people open in a spreadsheet, where no cell may run as a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from aura_qa.core.files import writing_whole

# Some spreadsheets skip leading space, and some take the full-width signs too.
FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def write_sheet(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig"
) -> None:
    """Text that starts like a formula gets a leading apostrophe.

    Text is always quoted, since a spreadsheet may also split at semicolons or tabs. Without the
    byte-order mark of the default encoding, Excel misreads UTF-8.
    """
    with writing_whole(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_inert, row) for row in (header, *rows))


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_START.match(cell) else cell
