"""Any Python function of a passage and a question, as a reader."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.journal import chunks, map_batches
from aura_qa.reading.answering import Answer

ReadingFunction = Callable[[str, str], str | None]

PYTHON = "python:"
_CALLS_A_RECORD = 8


def import_function(name: str) -> ReadingFunction:
    """The function named `python:MODULE:NAME`. The module may lie in the working directory."""
    sys.path.append(str(Path.cwd()))
    try:
        function: ReadingFunction = pkgutil.resolve_name(name.removeprefix(PYTHON))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{name} did not import ({first_line(error)}); write it as python:MODULE:FUNCTION."
        ) from error
    if not callable(function):
        raise InputError(f"{name} is not a function; write it as python:MODULE:FUNCTION.")
    return function


def ask_function(
    function: ReadingFunction,
    contexts: Sequence[str],
    questions: Sequence[str],
    journal: Path | None = None,
) -> list[Answer]:
    """The whole reply is scored. None is counted as `declined`, and never scored as wrong."""

    def call(pair: tuple[str, str]) -> str | None:
        try:
            reply = function(*pair)
        except Exception as error:
            raise InputError(
                f"The reader raised {type(error).__name__} ({first_line(error)}) on "
                f"{pair[1][:80]!r}; mend it, or return None there."
            ) from error
        if reply is None or isinstance(reply, str):
            return reply
        raise InputError(f"The reader returned a {type(reply).__name__}; return the answer's text.")

    replies = map_batches(
        lambda pairs: list(map(call, pairs)),
        chunks(list(zip(contexts, questions, strict=True)), _CALLS_A_RECORD),
        description="Answering",
        journal=journal,
    )
    return [Answer(None, "declined") if text is None else Answer(text.strip()) for text in replies]
