"""The one exception that stands for a user's mistake."""

from collections.abc import Collection
from importlib.util import find_spec


class InputError(ValueError):
    """Bad data, settings or files. The message is one sentence with the cause and the remedy."""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}; use one of {', '.join(map(str, choices))}.")


def first_line(error: BaseException) -> str:
    """The gist of a library's error, for quoting inside our own sentence."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".:")


def require_extra(module: str, extra: str, feature: str) -> None:
    if not find_spec(module):
        raise InputError(f"{feature} needs {module}; install aura-qa with its `{extra}` extra.")
