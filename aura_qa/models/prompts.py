"""Named prompt templates that a user can replace from a YAML file."""

import re
from collections.abc import Mapping
from pathlib import Path

from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.files import read_yaml

type PromptSource = str | Path | Mapping[str, str] | None

_SLOT = re.compile(r"\{(\w+)\}")


def load_prompts(defaults: Mapping[str, str], source: PromptSource) -> dict[str, str]:
    """`defaults` with the user's replacements, each of which must keep its default's slots."""
    replacements = read_yaml(source) if isinstance(source, str | Path) else source or {}
    for name, template in replacements.items():
        require_choice("A prompt's name", name, defaults)
        if not isinstance(template, str):
            raise InputError(f"The prompt `{name}` is not text; put it in quotes.")
        if lost := set(_SLOT.findall(defaults[name])) - set(_SLOT.findall(template)):
            raise InputError(f"The prompt `{name}` lacks {{{min(lost)}}}; add it.")
    return {**defaults, **replacements}


def fill(template: str, **values: str) -> str:
    """Fill the slots in one pass, so that braces in the values, and all others, stay text."""
    return _SLOT.sub(lambda slot: values.get(slot[1], slot[0]), template)
