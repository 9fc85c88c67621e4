"""The largest input that is read whole. Each limit lies well above real use."""

import zipfile
from pathlib import Path
from typing import IO, Any

from aura_qa.core.errors import InputError
from aura_qa.core.files import NESTING, members

TABLE_BYTES = 2**31
FIELD_CHARACTERS = 10_000_000


def check_size(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > TABLE_BYTES:
        raise InputError(
            f"{path} holds over {TABLE_BYTES / 2**30:g} GiB, the limit for one table; split it."
        )


def checked_archive(path: Path, content: Path | IO[bytes]) -> zipfile.ZipFile:
    """zipfile never reads past a member's stated size, so the sum of those is a safe bound."""
    with zipfile.ZipFile(content) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
    return zipfile.ZipFile(content)


def check_values(path: Path, values: list[Any]) -> None:
    """Level by level, so that deep input cannot exhaust the stack."""
    for _ in range(NESTING + 1):
        if max([len(x) for x in values if type(x) is str], default=0) > FIELD_CHARACTERS:
            raise too_long(path)
        if not (values := list(members(values))):
            return
    raise too_deep(path)


def too_long(path: Path) -> InputError:
    return InputError(
        f"{path} has a field of over {FIELD_CHARACTERS:,} characters, the limit; "
        "shorten it, or look for a quote that is not closed."
    )


def too_deep(path: Path) -> InputError:
    return InputError(f"{path} is nested over {NESTING} levels deep, the limit; flatten it.")
