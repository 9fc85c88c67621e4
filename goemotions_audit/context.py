"""`add_context`: an LLM appends one or two sentences that bring out a text's labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.names import public_name
from aura_qa.data.columns import cell_text
from aura_qa.data.labelled import as_labelled, label_problem
from aura_qa.models.llm import LLM, LLMPool, Request, open_llm
from aura_qa.models.prompts import PromptSource, fill, load_prompts
from goemotions_audit.additions import ADDED, Addition, read_addition
from goemotions_audit.emotion_words import banned_names, names_a_feeling
from goemotions_audit.rows import Row, label_set, require_named_labels, with_audit_columns

type Writer = str | Path | LLM

PROMPTS = {
    "system": (
        "You are a person who posts on social media. You add one or two short sentences to your "
        "post, and reply with those alone. You never use any form of these words: {banned}."
    ),
    "emotion": (
        'Here is your post: "{text}"\n\nWhat would you say right after that, to show {labels} and '
        "no other feeling? Give a brief follow-up of under 20 words."
    ),
    "neutral": (
        'Here is your post: "{text}"\n\nWhat plain fact would you add right after that, with no '
        "feeling? Give a brief follow-up of under 20 words."
    ),
    "blind": (
        'Here is your post: "{text}"\n\nWhat would you say right after that? '
        "Give a brief follow-up of under 20 words."
    ),
    "audience": "Your readers are {audience}.",
}
_ATTEMPTS = 3
_MAX_TOKENS = 64
_SAMPLING_TEMPERATURE = 0.9


@dataclass(frozen=True, kw_only=True)
class Writing:
    """How context is written. `add_context` describes the fields."""

    samples: int = 1
    temperature: float | None = None
    audience: str | None = None
    prompts: PromptSource = None

    def __post_init__(self) -> None:
        if self.samples < 1:
            raise InputError(f"--samples cannot be {self.samples}; give 1 or more.")
        if self.temperature is not None and not 0 <= self.temperature <= 2:
            raise InputError(f"--temperature cannot be {self.temperature}; give 0 to 2.")
        if self.samples > 1 and self.temperature == 0:
            raise InputError("Samples at temperature 0 are all the same; raise --temperature.")

    def templates(self) -> dict[str, str]:
        return load_prompts(PROMPTS, self.prompts)

    def check(self, dataset: Dataset, labels: Sequence[str]) -> None:
        """Raise now what would otherwise come up after calls have been paid for."""
        self.templates()
        require_named_labels(labels)
        for name in self.audience_columns():
            require_choice("A column in --audience", name, dataset.column_names)

    def audience_columns(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.audience or "")

    def temperature_of(self, attempt: int) -> float:
        usual = 0.0 if self.samples == 1 else _SAMPLING_TEMPERATURE
        first = usual if self.temperature is None else self.temperature
        # A retry at temperature 0 would repeat the reply that failed.
        return max(first, _SAMPLING_TEMPERATURE) if attempt else first


def add_context(
    dataset: Dataset,
    llm: Writer,
    *,
    samples: int = 1,
    temperature: float | None = None,
    audience: str | None = None,
    prompts: PromptSource = None,
    pool: LLMPool | None = None,
) -> Dataset:
    """Append context to every row, in input order, `samples` times each.

    `text` becomes `original_text` plus `addition`. Where writing fails, `text` stays as it was and
    `status` gives the reason. `temperature` is 0 for one sample and 0.9 for several. `audience`
    describes the readers and may name columns, as in `"members of r/{subreddit}"`. `prompts`
    replaces entries of `PROMPTS`. The context gives the labels away: never add it to test data.
    """
    writing = Writing(samples=samples, temperature=temperature, audience=audience, prompts=prompts)
    dataset, writer = as_labelled(dataset), open_llm(llm, pool)
    rows = dataset.to_list()
    labels = label_set(rows)
    writing.check(dataset, labels)
    additions = write_additions(rows, writer, writing, labels)
    indices = [index for index in range(len(rows)) for _ in range(samples)]
    columns = addition_columns(rows, additions, public_name(writer.name))
    return with_audit_columns(dataset.select(indices), columns)


def write_additions(
    rows: Sequence[Row], llm: LLM, writing: Writing, labels: Sequence[str], *, blind: bool = False
) -> list[list[Addition]]:
    """Each row's samples. With `blind` the LLM is not told the row's labels."""
    templates, banned = writing.templates(), banned_names(labels)

    def request(row: Row, sample: int, attempt: int) -> Request:
        emotions = list(filter(names_a_feeling, row["labels"]))
        template = templates["blind" if blind else "emotion" if emotions else "neutral"]
        system = fill(templates["system"], banned=", ".join(banned))
        if writing.audience:
            cells = {name: cell_text(row[name]) for name in writing.audience_columns()}
            system += " " + fill(templates["audience"], audience=fill(writing.audience, **cells))
        # A blind prompt of the user's own must not be able to leak the labels.
        slots = {} if blind else {"labels": " and ".join(emotions)}
        user = fill(template, text=row["text"], **slots)
        draw = sample * _ATTEMPTS + attempt
        return Request(user, system, _MAX_TOKENS, writing.temperature_of(attempt), draw)

    additions = [[Addition(None, label_problem(row) or "")] * writing.samples for row in rows]
    pending = [
        (index, sample)
        for index, row in enumerate(rows)
        if not label_problem(row)
        for sample in range(writing.samples)
    ]
    for attempt in range(_ATTEMPTS):
        replies = llm.complete(
            [request(rows[index], sample, attempt) for index, sample in pending],
            description="Retrying" if attempt else "Writing context",
        )
        for (index, sample), reply in zip(pending, replies, strict=True):
            additions[index][sample] = read_addition(reply, rows[index]["text"], banned)
        final = (ADDED, "planned", "too_long")
        pending = [(row, one) for row, one in pending if additions[row][one].status not in final]
    return additions


def addition_columns(
    rows: Sequence[Row],
    additions: Sequence[Sequence[Addition]],
    model: str | None,
    *,
    alone: bool = False,
) -> dict[str, list[Any]]:
    """The columns of a modified set, a value per sample. `alone` leaves the original out."""
    samples = [
        (row["text"], number, addition)
        for row, drawn in zip(rows, additions, strict=True)
        for number, addition in enumerate(drawn)
    ]
    return {
        "text": [
            (one.text if alone else f"{original} {one.text}") if one.text else original
            for original, _, one in samples
        ],
        "original_text": [original for original, _, _ in samples],
        "addition": [one.text for _, _, one in samples],
        "status": [one.status for _, _, one in samples],
        "sample": [number for _, number, _ in samples],
        "model": [model] * len(samples),
    }
