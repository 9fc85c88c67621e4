"""Questions for human raters, as sheets to fill in and as a Mechanical Turk batch with its form."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, PackageLoader

from aura_qa.core.files import write_text
from aura_qa.core.sheets import FORMULA_START, write_sheet

ITEM, RATER = "item", "rater"

Item = Mapping[str, str]
"""An opaque name under `item`, and a value for each of the form's fields."""


@dataclass(frozen=True)
class Question:
    """`prompt` may have fields in braces. `choices` maps values to captions; none is free text."""

    name: str
    prompt: str
    choices: Mapping[str, str] = field(default_factory=dict)

    def describe_choices(self) -> str:
        pairs = self.choices.items()
        return ", ".join(f"{value} = {name}" if name else value for value, name in pairs)


@dataclass(frozen=True)
class Form:
    """`shown` are the fields displayed above the questions, and `quoted` those used in prompts."""

    title: str
    instructions: str
    shown: Sequence[str]
    questions: Sequence[Question]
    quoted: Sequence[str] = ()


def write_rater_sheet(path: Path, form: Form, items: Sequence[Item]) -> None:
    """One row per item, with an empty cell after each question."""
    header = [ITEM, *form.shown]
    for question in form.questions:
        header += [f"{question.name}_question", question.name]
    rows = []
    for item in items:
        row = [item[name] for name in (ITEM, *form.shown)]
        for question in form.questions:
            choices = f" ({question.describe_choices()})" if question.choices else ""
            row += [question.prompt.format_map(item) + choices, ""]
        rows.append([*row, ""])
    write_sheet(path, [*header, RATER], rows)


def write_mturk_batch(path: Path, form: Form, sheets: Sequence[Sequence[Item]]) -> None:
    """One task per sheet. The sheets must be of one length, as the form has a fixed number."""
    fields = (ITEM, *form.shown, *form.quoted)
    header = [f"{name}_{place}" for place in range(1, len(sheets[0]) + 1) for name in fields]
    rows = [[_as_html(item[name]) for item in sheet for name in fields] for sheet in sheets]
    write_sheet(path, header, rows, encoding="ascii")


def write_mturk_form(path: Path, form: Form, items_per_sheet: int) -> None:
    slots = [
        {name: f"${{{name}_{place}}}" for name in (*form.shown, *form.quoted)}
        for place in range(1, items_per_sheet + 1)
    ]
    pages = Environment(loader=PackageLoader("aura_qa.core", "templates"), autoescape=True)
    write_text(path, pages.get_template("mturk_form.html").render(form=form, slots=slots))


def _as_html(text: str) -> str:
    """Mechanical Turk pastes a cell into the page unescaped, and refuses a file with emoji."""
    escaped = html.escape(text).replace("$", "&#36;").replace("\n", "&#10;")
    if FORMULA_START.match(escaped):
        # A rater would see the apostrophe that a sheet gets.
        escaped = f"&#{ord(escaped[0])};{escaped[1:]}"
    return escaped.encode("ascii", "xmlcharrefreplace").decode()
