"""Raw replies on disk, one row a request, each committed as it arrives."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import cache_folder
from aura_qa.models.replies import RawReply

FORMAT_VERSION = 1


def cache_path(folder: str | Path | None = None) -> Path:
    return cache_folder(folder) / "replies.sqlite"


def cache_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class ReplyCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, keys: Iterable[str]) -> dict[str, RawReply]:
        rows = self._database.execute(
            "SELECT key, reply FROM replies WHERE key IN (SELECT value FROM json_each(?))",
            [json.dumps(list(keys))],
        )
        return {key: RawReply(**json.loads(reply)) for key, reply in rows}

    def put(self, key: str, reply: RawReply) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO replies VALUES (?, ?)", [key, json.dumps(vars(reply))]
        )


@contextmanager
def open_cache(path: Path, *, create: bool = True) -> Iterator[ReplyCache]:
    """Several processes may share the file. Without `create`, a missing one reads as empty."""
    if create:
        # Replies can quote private text.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target = path if create or path.exists() else ":memory:"
    try:
        with closing(
            sqlite3.connect(target, timeout=60, isolation_level=None, check_same_thread=False)
        ) as database:
            _prepare(database, path, create)
            yield ReplyCache(database)
    except sqlite3.Error as error:
        raise InputError(
            f"The reply cache {path} cannot be used ({first_line(error)}); "
            "move it away or choose another --cache-dir."
        ) from error


def _prepare(database: sqlite3.Connection, path: Path, create: bool) -> None:
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer aura-qa; upgrade or set --cache-dir.")
    if not version:
        # SQLite does not wait its turn when two processes start the write-ahead log.
        with FileLock(f"{path}.lock") if create else nullcontext():
            database.execute("PRAGMA journal_mode = WAL").fetchall()  # which is when it can fail
            database.execute(
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT)"
            )
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    # With a write-ahead log this survives a killed process without a disk flush for each reply.
    database.execute("PRAGMA synchronous = NORMAL")
