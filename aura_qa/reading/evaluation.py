"""`evaluate_qa`: answer a dataset's questions and score the answers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset
from torch import nn

from aura_qa.core.errors import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.statistics import grouped_mean
from aura_qa.data.columns import with_columns
from aura_qa.data.qa import as_qa, describe_counts, row_problem
from aura_qa.data.tables import Record
from aura_qa.metrics.answers import SCORES, score_answer
from aura_qa.models.llm import LLM, LLMPool, is_remote, open_llm
from aura_qa.models.loading import Model, Tokenizer, load_model
from aura_qa.reading.answering import ANSWERED, MAX_ANSWER_TOKENS, Answer, answer_questions, ask_llm
from aura_qa.reading.functions import ReadingFunction, ask_function
from aura_qa.reading.prompt import QAPrompt

logger = logging.getLogger(__name__)

type Reader = str | Path | LLM | ReadingFunction | Model


@dataclass(frozen=True)
class QAResult:
    """`rows` is the input with `prediction`, `status` and the three scores added.

    `metrics` has each score's mean, their 95% `intervals`, the counts `scored` and `skipped`, the
    `copy_baseline` of `contains`, and the same `per_emotion` and `per_tone` where rows have them.
    `skipped_per_emotion` and `skipped_per_tone` count the rows without an answer, by status.
    """

    metrics: dict[str, Any]
    rows: Dataset


def evaluate_qa(
    model: Reader,
    dataset: Dataset,
    *,
    tokenizer: Tokenizer | None = None,
    prompt: str | None = None,
    max_new_tokens: int = MAX_ANSWER_TOKENS,
    reasoning_tokens: int = LLMFlags.reasoning_tokens,
    seed: int = 0,
    journal: Path | None = None,
) -> QAResult:
    """Score a causal model, an encoder-decoder, an adapter or an `openai:` model on QA rows.

    `model` may also be any function of a passage and a question that returns the answer.
    `prompt` is a template with `{context}` and `{question}`. With a `journal` folder, a second
    call continues an interrupted one; a server's replies are cached without it. For concurrency,
    prices and a spending cap, pass the model as `LLMPool(flags).open(name)`.
    """
    dataset = as_qa(dataset)
    answers = answer_rows(
        model,
        dataset,
        tokenizer=tokenizer,
        prompt=prompt,
        max_new_tokens=max_new_tokens,
        reasoning_tokens=reasoning_tokens,
        journal=journal,
    )
    if isinstance(model, LLM) and model.dry_run:
        raise InputError("A dry run has no scores; its counts are now in the pool's summary().")
    return score_answers(dataset, answers, seed=seed)


def answer_rows(
    model: Reader,
    dataset: Dataset,
    *,
    tokenizer: Tokenizer | None = None,
    prompt: str | None = None,
    max_new_tokens: int = MAX_ANSWER_TOKENS,
    reasoning_tokens: int = LLMFlags.reasoning_tokens,
    journal: Path | None = None,
) -> list[Answer]:
    """An answer for each QA row, or the reason why it has none."""
    if max_new_tokens < 1:
        raise InputError(f"max_new_tokens cannot be {max_new_tokens}; give 1 or more.")
    rows = dataset.select_columns(["context", "question", "answers"]).to_list()
    problems = [row_problem(row) for row in rows]
    usable = [row for row, problem in zip(rows, problems, strict=True) if not problem]
    contexts, questions = ([row[name] for row in usable] for name in ("context", "question"))
    if isinstance(model, LLM) or (isinstance(model, str) and is_remote(model)):
        llm = open_llm(model, LLMPool(LLMFlags(reasoning_tokens=reasoning_tokens)))
        found = ask_llm(llm, prompt, contexts, questions, max_new_tokens=max_new_tokens)
    elif callable(model) and not isinstance(model, nn.Module):
        found = ask_function(model, contexts, questions, journal)
    else:
        model, tokenizer = load_model(model, tokenizer, whole=True)
        found = answer_questions(
            model,
            QAPrompt(tokenizer, prompt),
            contexts,
            questions,
            max_new_tokens=max_new_tokens,
            reasoning_tokens=reasoning_tokens,
            journal=journal,
        )
    replies = iter(found)
    return [Answer(None, problem) if problem else next(replies) for problem in problems]


def score_answers(dataset: Dataset, answers: Sequence[Answer], *, seed: int = 0) -> QAResult:
    """Score one answer per QA row. Rows without one are counted, never scored as wrong."""
    skipped = dict(Counter(answer.status for answer in answers if answer.status != ANSWERED))
    if sum(skipped.values()) == len(answers):
        remedy = "raise --reasoning-tokens" if "cut_off" in skipped else "check the data and model"
        raise InputError(f"No row can be scored ({describe_counts(skipped)}); {remedy}.")
    if skipped:
        logger.warning("Not scored: %s.", describe_counts(skipped))
    rows = dataset.to_list()
    for row, answer in zip(rows, answers, strict=True):
        row |= {"prediction": answer.text, "status": answer.status, **dict.fromkeys(SCORES)}
        if answer.text is not None:
            row |= score_answer(answer.text, row["answers"])
    scored = [row for row in rows if row["status"] == ANSWERED]
    metrics = reading_summary(scored, seed) | {"skipped": skipped}
    for name in ("emotion", "tone"):
        if values := sorted({row.get(name) for row in scored} - {None}):
            metrics[f"per_{name}"] = {
                value: _summary([row for row in scored if row[name] == value], seed)
                for value in values
            }
            metrics[f"skipped_per_{name}"] = _skipped_by(name, rows)
    types = {
        "prediction": pa.string(),
        "status": pa.string(),
        **dict.fromkeys(SCORES, pa.float64()),
    }
    added = {name: pa.array([row[name] for row in rows], kind) for name, kind in types.items()}
    return QAResult(metrics, with_columns(dataset, added))


def reading_summary(scored: list[Record], seed: int) -> dict[str, Any]:
    return _summary(scored, seed) | {"copy_baseline": _copy_baseline(scored)}


def _skipped_by(name: str, rows: list[Record]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row["status"] != ANSWERED and row[name] is not None:
            counts[row[name]][row["status"]] += 1
    return {value: dict(counts[value]) for value in sorted(counts)}


def _summary(rows: list[Record], seed: int) -> dict[str, Any]:
    groups = [row["group"] for row in rows]
    found = {name: grouped_mean([row[name] for row in rows], groups, seed=seed) for name in SCORES}
    return {
        **{name: estimate["mean"] for name, estimate in found.items()},
        "intervals": {name: [value["low"], value["high"]] for name, value in found.items()},
        "scored": len(rows),
        "groups": len(set(groups)),
    }


def _copy_baseline(rows: list[Record]) -> float:
    """`contains` for a reader that echoes as much of the passage as each real reply is long."""
    hits = 0.0
    for row in rows:
        words = max(len(row["prediction"].split()), 1)
        echo = " ".join(row["context"].split(maxsplit=words)[:words])
        hits += score_answer(echo, row["answers"])["contains"]
    return hits / len(rows)
