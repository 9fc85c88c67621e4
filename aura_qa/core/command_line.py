"""What the command-line programs share: dispatch, `--config`, common flags and errors."""

import argparse
import atexit
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Dict

from aura_qa.core.errors import InputError, first_line

MANY = Parameter(consume_multiple=True)
_COLLECTIONS_BEFORE_A_FULL_ONE = 500
# By its words, since torch, safetensors and tokenizers each raise a type of their own.
_NO_ROOM = re.compile(r"No space left|quota exceeded|File too large|inline_container.*(pos|write)")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    out: Path | None = None
    """The run folder. By default, one under runs/ that is named after the settings."""
    limit: int | None = None
    """Use about this many rows: a seeded sample of whole groups."""
    seed: int = 0
    """Seed of every random choice."""
    config: Path | None = None
    """A YAML file of settings, named like the flags. Flags override it."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed cannot be {self.seed}; give 0 to {2**31 - 1}.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SourceFlags:
    split: str | None = None
    """The split to read, when the source has several."""
    subset: str | None = None
    """The config of a Hub dataset, or the sheet of a workbook."""
    revision: str | None = None
    """The revision of a Hub dataset."""
    data_dir: Path | None = None
    """A folder with the published files of named sets (or set AURA_QA_DATA_DIR)."""
    column: Annotated[tuple[str, ...], MANY] = ()
    """Name a column that is not recognised, as in context=Tweet."""

    def loader_keywords(self) -> dict[str, Any]:
        if any("=" not in pair for pair in self.column):
            raise InputError("--column takes ROLE=NAME, as in --column context=Tweet.")
        return {
            "split": self.split,
            "config": self.subset,
            "revision": self.revision,
            "data_dir": self.data_dir,
            "columns": dict(pair.split("=", 1) for pair in self.column),
        }


def run_program(
    program: str,
    description: str,
    package: str,
    commands: Mapping[str, str],
    argv: Sequence[str] | None = None,
) -> None:
    """Run the command named in `argv`. `commands` maps each name to its line of help.

    Command `name` is `command` in the module `package.name`, imported only when it is called: a
    function, or a dict of subcommand names to functions.
    """
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--version", action="version", version=version("aura-qa"))
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in commands.items():
        choices.add_parser(name, help=summary)
    tokens = list(sys.argv[1:] if argv is None else argv)
    name = parser.parse_args(tokens[:1] or ["--help"]).command
    logging.basicConfig(format="%(message)s")
    _spare_full_collections()
    try:
        _call(f"{program} {name}", import_module(f"{package}.{name}").command, tokens[1:])
    except InputError as error:
        parser.exit(2, f"{program}: {error}\n")
    except Exception as error:
        if _NO_ROOM.search(str(error)):
            parser.exit(2, f"{program}: The disk is full; make room, and run this again.\n")
        if not isinstance(error, CycloptsError | OSError):
            raise
        parser.exit(2, f"{program}: {first_line(error)}.\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Run the same command again to continue.\n")


def _spare_full_collections() -> None:
    """Walking the objects of torch and transformers would be a third of a short command."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _COLLECTIONS_BEFORE_A_FULL_ONE)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    gc.freeze()
    if "triton" in sys.modules:  # whose bindings would list all that is left as leaks
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _call(
    name: str, command: Callable[..., None] | Mapping[str, Callable[..., None]], tokens: list[str]
) -> None:
    from datasets import disable_progress_bars

    disable_progress_bars()
    app = App(
        name=name,
        config=Dict(_configured(tokens), use_commands_as_keys=False),
        default_parameter=Parameter(negative_iterable=(), negative_none=()),
        version_flags=(),
        result_action="return_value",
    )
    if isinstance(command, Mapping):
        for subcommand, function in command.items():
            app.command(function, name=subcommand)
    else:
        app.default(command)
    app(tokens, exit_on_error=False, print_error=False)


def _configured(tokens: list[str]) -> dict[str, Any]:
    from aura_qa.core.files import read_yaml

    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config")
    path = finder.parse_known_args(tokens)[0].config
    settings = read_yaml(path) if path else {}
    return {str(name).replace("_", "-"): value for name, value in settings.items()}
