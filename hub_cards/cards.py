"""The card that lets `load_dataset` open a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from aura_qa.core.files import write_text


def write_dataset_card(
    folder: Path, configs: Mapping[str, Mapping[str, str]], template: str, **facts: Any
) -> None:
    """Write README.md. `configs` maps each config to its splits' files, relative to `folder`."""
    metadata = {
        "configs": [
            {
                "config_name": name,
                "data_files": [{"split": split, "path": path} for split, path in files.items()],
            }
            for name, files in configs.items()
        ]
    }
    templates = Environment(
        loader=PackageLoader("aura_qa.hub_cards", "templates"),
        autoescape=True,  # Markdown viewers render HTML
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    body = templates.get_template(template).render(**facts)
    write_text(folder / "README.md", f"---\n{yaml.safe_dump(metadata)}---\n\n{body}\n")
