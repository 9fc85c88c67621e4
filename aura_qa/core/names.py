"""Names of models and data that are fit to publish."""

import re
from pathlib import Path


def public_name(source: str | Path) -> str:
    """A name without its server or its place on disk."""
    name = re.sub(r"^openai:([^@]+).*", r"\1", str(source))
    path = Path(name).expanduser()
    return path.resolve().name if path.is_absolute() or (name and path.exists()) else name
