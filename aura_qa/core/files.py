"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml
from bs4.dammit import EncodingDetector

from aura_qa.core.errors import InputError, first_line

NESTING = 32
_CONTAINERS = {list, dict}
_YAML_VALUES = 100_000


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("windows-1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS := "aura-qa-windows-1252", _as_windows)


def cache_folder(chosen: str | Path | None = None) -> Path:
    """Where replies, and other work that later runs can use, are kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "aura-qa"
    return Path(chosen or os.environ.get("AURA_QA_CACHE") or default).expanduser()


def decode(data: bytes) -> str:
    """Text from UTF-8, Windows-1252 or a mix, or any Unicode form that has a byte-order mark."""
    data, marked = EncodingDetector.strip_byte_order_mark(data)
    return data.decode(marked or "utf-8", _AS_WINDOWS)


def read_text(path: str | Path) -> str:
    return decode(Path(path).read_bytes())


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else first_line(error)
        raise InputError(f"{path} is not valid YAML ({where}); correct it.") from error
    except RecursionError as error:
        raise _too_large(path) from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings; write them as `name: value` lines.")
    # Level by level, since aliases let a few lines stand for billions of values.
    level: list[Any] = [content]
    for _ in range(NESTING + 1):
        level = list(islice(members(level), _YAML_VALUES + 1))
        if not level:
            return content
        if len(level) > _YAML_VALUES:
            break
    raise _too_large(path)


def members(values: Iterable[Any]) -> Iterator[Any]:
    """What the lists and dicts among `values` hold."""
    return chain.from_iterable(
        one.values() if type(one) is dict else one for one in values if type(one) in _CONTAINERS
    )


def _too_large(path: str | Path) -> InputError:
    return InputError(
        f"{path} is past the limit of {NESTING} levels or {_YAML_VALUES:,} values; simplify it."
    )


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that a killed process left."""
    for path in list(folder.rglob(".*.partial")):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing_whole(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(jsonable(content), indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def jsonable(value: Any) -> Any:
    """`value` in the types that strict JSON has. NaN and infinities become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
