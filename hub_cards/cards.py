"""The card of an output folder, filled in from the run that made it."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub.repocard import RepoCard
from jinja2 import Environment, PackageLoader, StrictUndefined

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import read_text, write_text, writing_whole
from aura_qa.core.report import Plot, Table
from aura_qa.hub_cards.credits import credit_for

CARD = "README.md"
TAG = "aura-qa"

_MARKDOWN = re.compile(r"[\\`*\[\]|#$~]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")


class _Verbatim(str):
    """Text that a template takes as it is."""


def write_card(
    folder: Path,
    template: str,
    metadata: Mapping[str, Any],
    *,
    findings: Sequence[str] = (),
    tables: Sequence[Table] = (),
    figure: Plot | None = None,
    settings: Mapping[str, Any] | None = None,
    sources: Sequence[str] = (),
    **facts: Any,
) -> None:
    """Write README.md, and its figure. A card may be published, so pass only public names."""
    templates = Environment(
        loader=PackageLoader("aura_qa.hub_cards", "templates"),
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"code": _as_code, "python": _as_python}
    body = templates.get_template(template).render(
        findings=findings,
        tables=tables,
        figure=figure,
        figure_file=figure and _write_figure(folder, figure),
        settings={name: value for name, value in (settings or {}).items() if value is not None},
        sources=list(map(credit_for, sources)),
        **facts,
    )
    tags = [TAG, "emotion", *metadata.get("tags", ())]
    write_text(folder / CARD, card_text({**metadata, "tags": tags}, body))


def read_card(path: Path) -> tuple[dict[str, Any], str]:
    """A card's metadata and text, however an editor saved it."""
    try:
        card = RepoCard(read_text(path).replace("\r\n", "\n"))
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"The metadata of {path} is not valid YAML ({first_line(error)}); correct it."
        ) from error
    return card.data.to_dict(), card.text


def card_text(metadata: Mapping[str, Any], body: str) -> str:
    given = {name: value for name, value in metadata.items() if value}
    header = yaml.safe_dump(given, sort_keys=False, allow_unicode=True)
    return f"---\n{header}---\n\n{body.strip()}\n"


def _write_figure(folder: Path, figure: Plot) -> str:
    """Named after its content, so that the cards of several pushes can share a repository."""
    image = figure.as_png()
    name = f"figure-{sha256(image).hexdigest()[:12]}.png"
    with writing_whole(folder / name) as scratch:
        scratch.write_bytes(image)
    return name


def _as_text(value: object) -> str:
    """Every value stays text on one line: it opens no tag, link, cell, formula or heading."""
    if isinstance(value, _Verbatim):
        return value
    line = " ".join(str(value).split())
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", line), quote=False)


def _as_code(value: object) -> _Verbatim:
    line = " ".join(str(value).split())
    is_plain = line and not re.search(r"[`|<]", line)
    return _Verbatim(f"`{line}`" if is_plain else _as_text(line))


def _as_python(value: object) -> _Verbatim:
    """A literal for a snippet, which cannot close the snippet's fence or a card's section."""
    return _Verbatim(json.dumps(value).replace("`", "\\u0060").replace("<", "\\u003c"))
