"""Names of models and data that are fit to publish."""

import re
from pathlib import Path


def is_hub_id(source: str | Path) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(source)))


def public_name(source: str | Path) -> str:
    """A name without its server or its place on disk."""
    name = re.sub(r"^openai:([^@]+).*", r"\1", str(source))
    path = Path(name).expanduser()
    if name and path.exists():
        return path.resolve().name
    return name if is_hub_id(name) else path.name
