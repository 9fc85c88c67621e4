"""Run folders: one run's settings, results, rows and report."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from aura_qa.core.errors import InputError
from aura_qa.core.files import (
    jsonable,
    read_json,
    remove_scratch_files,
    write_json,
    write_text,
    writing_whole,
)
from aura_qa.core.hashing import digest
from aura_qa.core.report import Report, Table

if TYPE_CHECKING:
    from datasets import Dataset

FORMAT_VERSION = 1
ROWS_FILE = "rows.parquet"
_LIBRARIES = ("aura-qa", "torch", "transformers", "datasets", "peft", "accelerate")


@dataclass(frozen=True)
class RunFolder:
    path: Path
    settings: Mapping[str, Any]

    @classmethod
    def open(cls, out: str | Path | None, command: str, settings: Mapping[str, Any]) -> Self:
        """Start a run, or continue the one with the same settings. Any other content is refused.

        `settings` must hold all that decides the result, digests of data and models included, and
        never a key. Without `out`, the folder is named after them.
        """
        settings = jsonable({"command": command, **settings})
        path = Path(out) if out else Path("runs") / f"{command}-{digest(settings)[:8]}"
        record = path / "run.json"
        if record.exists():
            _require_same_run(path, read_json(record), settings)
        elif path.is_file() or _holds_files(path):
            raise InputError(f"{path} already holds other files; choose another --out.")
        else:
            versions = {name: version(name) for name in _LIBRARIES}
            write_json(
                record,
                {"format_version": FORMAT_VERSION, "settings": settings, "versions": versions},
            )
        return cls(path, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A run that ended before any work leaves its folder free for the corrected command."""
        record = self.path / "run.json"
        if [path for path in self.path.rglob("*") if path.is_file()] == [record]:
            record.unlink(missing_ok=True)

    @property
    def journal(self) -> Path:
        """Where unfinished work is kept. `finish` removes it."""
        return self.path / ".progress"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    @property
    def is_finished(self) -> bool:
        return (self.path / "results.json").exists()

    @property
    def rows_path(self) -> Path:
        return self.path / ROWS_FILE

    def finish(self, results: Mapping[str, Any], rows: Dataset | None, report: Report) -> None:
        """`rows` is None if they are at `rows_path` already."""
        if rows is not None:
            write_parquet(self.rows_path, rows)
        settings = [(name, str(value)) for name, value in self.settings.items()]
        write_text(self.report_path, report.as_html(Table("Settings", ("Name", "Value"), settings)))
        remove_scratch_files(self.path)
        # Last, because its presence marks the run as finished.
        write_json(self.path / "results.json", {**results, "summary": report.as_text()})
        shutil.rmtree(self.journal, ignore_errors=True)

    def summary(self) -> str:
        """What the terminal shows of a finished run."""
        return f"{read_json(self.path / 'results.json')['summary']}\n\nReport: {self.report_path}"


def finished_results(folder: Path, command: str, made_by: str) -> Any:
    """The results of a finished run of `command`, which users know as `made_by`."""
    record, results = folder / "run.json", folder / "results.json"
    if (
        not (record.exists() and results.exists())
        or read_json(record)["settings"]["command"] != command
    ):
        raise InputError(
            f"{folder} is not a finished run of `{made_by}`; name the folder that it wrote."
        )
    return read_json(results)


def read_parquet(path: Path) -> Dataset:
    # Late, so that the top-level help does not wait for them.
    import pyarrow.parquet as pq
    from datasets import Dataset

    return Dataset(pq.read_table(path))


def write_parquet(path: Path, rows: Dataset) -> None:
    with writing_whole(path) as scratch, scratch.open("wb") as file:
        rows.to_parquet(file)


def _holds_files(folder: Path) -> bool:
    visible = (entry for entry in folder.glob("*") if not entry.name.startswith("."))
    return any(entry.is_file() or _holds_files(entry) for entry in visible)


def _require_same_run(path: Path, record: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer aura-qa; upgrade to open it.")
    stored = record.get("settings", {})
    changed = sorted(
        name for name in {*stored, *settings} if stored.get(name) != settings.get(name)
    )
    if changed:
        what = "command" if "command" in changed else ", ".join(changed)
        raise InputError(f"{path} holds another run (different {what}); choose another --out.")
