"""`load_qa`, and the QA columns that every stage relies on."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from aura_qa.core.emotions import ORIGINAL, canonical_emotion
from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.data.columns import Schema, column_names, column_texts, dataset_records, to_dataset
from aura_qa.data.qa_forms import answer_texts, question_records
from aura_qa.data.sample import SAMPLE, sample_splits
from aura_qa.data.sources import (
    UNSPLIT,
    KnownSet,
    Purpose,
    Splits,
    choose_split,
    held_out_splits,
    named_split,
    open_splits,
)
from aura_qa.data.tables import Record

USUAL_NAMES = {
    "id": ("id", "qid", "question_id"),
    "context": ("context", "passage", "paragraph", "tweet", "document", "story", "text"),
    "question": ("question", "query"),
    "answers": ("answers", "answer", "answer_text", "gold_answer", "ground_truth"),
    "group": ("group", "book", "book_id", "scene", "scene_id"),
    "emotion": ("emotion",),
    "tone": ("tone",),
}
_REQUIRED = ("context", "question", "answers")

# These three hide the answers of their test sets, so their dev sets serve as the test split.
_DEV_AS_TEST = {"train": "train", "test": "validation"}
_NATURAL_QUESTIONS = KnownSet(
    "natural_questions",
    {UNSPLIT: "nq-open-oracle.jsonl*"},
    "mrqa-workshop/mrqa",
    "plain_text",
    _DEV_AS_TEST,
    hub_rows=("subset", "NaturalQuestionsShort"),
)
KNOWN_SETS = {
    "tweetqa": KnownSet(
        "tweetqa",
        {"train": "train.json", "test": "dev.json"},
        "ucsbnlp/tweet_qa",
        hub_splits=_DEV_AS_TEST,
    ),
    "squad": KnownSet(
        "squad",
        {"train": "train-v1.1.json*", "test": "dev-v1.1.json*"},
        "rajpurkar/squad",
        "plain_text",
        _DEV_AS_TEST,
    ),
    "natural_questions": _NATURAL_QUESTIONS,
    "nq": _NATURAL_QUESTIONS,
    "friendsqa": KnownSet(
        "friendsqa",
        {
            "train": "friendsqa_trn.json",
            "validation": "friendsqa_dev.json",
            "test": "friendsqa_tst.json",
        },
        "tasksource/friendsqa",
        hub_splits={split: split for split in ("train", "validation", "test")},
    ),
}


def load_qa(
    source: str | Path,
    *,
    config: str | None = None,
    split: str | None = None,
    revision: str | None = None,
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    purpose: Purpose | None = None,
) -> Dataset:
    """Load questions as `id`, `context`, `question`, `answers`, `group` and any further columns.

    `source` is a file, a folder, a Hub id, `sample`, or one of `KNOWN_SETS`. `columns` names
    columns that are not recognised, as in `{"context": "Tweet"}`. With several splits and no
    `split`, `purpose` picks the one to train or to test on. Incomplete rows are kept; each stage
    skips and counts those that it cannot use.
    """
    location = {"config": config, "revision": revision, "data_dir": data_dir}
    splits = qa_splits(source, schema=_schema(columns), **location)
    name = choose_split(source, splits, split, purpose)
    return named_split(qa_dataset(splits[name](), str(source), columns), name)


def load_train_and_test(
    source: str | Path,
    *,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    **location: Any,
) -> tuple[Dataset, Dataset | None]:
    """The split to train on, and the source's test or validation split if it has another."""
    splits = qa_splits(source, schema=_schema(columns), **location)
    train = choose_split(source, splits, split, "train")
    names = [train, *(name for name in held_out_splits(splits) if name != train)][:2]
    loaded = [qa_dataset(splits[name](), str(source), columns) for name in names]
    return loaded[0], loaded[1] if len(loaded) > 1 else None


def load_qa_splits(
    source: str | Path, *, columns: Mapping[str, str] | None = None, **location: Any
) -> dict[str, Dataset]:
    splits = qa_splits(source, schema=_schema(columns), **location)
    return {name: qa_dataset(read(), str(source), columns) for name, read in splits.items()}


def qa_splits(source: str | Path, *, schema: Schema, **location: Any) -> Splits:
    if source == SAMPLE:
        return sample_splits()
    return open_splits(source, KNOWN_SETS, schema.header_score, **location)


def as_qa(dataset: Dataset) -> Dataset:
    """Bring any dataset with recognisable columns to the form that `load_qa` gives."""
    if not isinstance(dataset, Dataset):
        raise InputError(
            f"Expected a datasets.Dataset, not {type(dataset).__name__}; pass one split of load_qa."
        )
    return qa_dataset(dataset_records(dataset), "The dataset")


def row_problem(row: Mapping[str, Any]) -> str | None:
    """Why a QA row cannot be trained on or scored, if it cannot."""
    problems = {"context": "no_passage", "question": "no_question", "answers": "no_answer"}
    return next((problem for column, problem in problems.items() if not row[column]), None)


def describe_counts(counts: Mapping[str, int]) -> str:
    """`3 no answer, 1 too long`."""
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())


def qa_dataset(
    records: list[Record], source: str, columns: Mapping[str, str] | None = None
) -> Dataset:
    records = list(question_records(records))
    if not records:
        raise InputError(f"{source} has no rows; give data with at least one question.")
    names = column_names(records)
    found = _schema(columns).resolve(names, source)

    def texts(role: str) -> list[str]:
        return column_texts(records, found.get(role), source)

    contexts, questions = texts("context"), texts("question")
    answers = [answer_texts(record.get(found["answers"])) for record in records]
    table: dict[str, Any] = {
        "id": texts("id"),
        "context": contexts,
        "question": questions,
        "answers": pa.array(answers, pa.list_(pa.string())),
        "group": texts("group"),
    }
    emotion_of = cache(canonical_emotion)
    if "emotion" in found:
        table["emotion"] = [emotion_of(name) or None for name in texts("emotion")]
    if "tone" in found:
        table["tone"] = [emotion_of(name) or ORIGINAL for name in texts("tone")]
    elif "emotion" in found and _marks_variants(table["id"], questions, table["emotion"]):
        table["tone"] = [name or ORIGINAL for name in table["emotion"]]
    tones = table.get("tone", [ORIGINAL] * len(records))
    given = zip(table["id"], questions, answers, strict=True)
    ids = [id_ or digest(question, gold) for id_, question, gold in given]
    table["id"] = _distinct_ids(ids, questions, tones)
    table["group"] = _filled_groups(table["group"], table["id"], contexts, tones)
    for name in names:
        if name not in found.values():
            extra = f"source_{name}" if name in USUAL_NAMES else name
            table[extra] = [record.get(name) for record in records]
    return to_dataset(table)


def _schema(columns: Mapping[str, str] | None) -> Schema:
    return Schema(USUAL_NAMES, _REQUIRED, columns or {})


def _marks_variants(ids: list[str], questions: list[str], emotions: list[str | None]) -> bool:
    """Whether some question comes under one id in several emotions."""
    rows = {row for row in zip(ids, questions, emotions, strict=True) if row[0]}
    return len({row[:2] for row in rows}) < len(rows)


def _distinct_ids(ids: list[str], questions: list[str], tones: list[str]) -> list[str]:
    """Number repeated ids, so that an id names one question with at most one row per tone."""
    if len(set(ids)) == len(ids):
        return ids
    repeats: Counter[tuple[str, str, str]] = Counter()
    owners: dict[str, dict[tuple[str, int], int]] = {}
    distinct = []
    for id_, question, tone in zip(ids, questions, tones, strict=True):
        repeats[id_, question, tone] += 1
        sharing = owners.setdefault(id_, {})
        number = sharing.setdefault((question, repeats[id_, question, tone]), len(sharing) + 1)
        distinct.append(id_ if number == 1 else f"{id_}#{number}")
    return distinct


def _filled_groups(
    groups: list[str], ids: list[str], contexts: list[str], tones: list[str]
) -> list[str]:
    """Rows without a group are grouped by passage; a question's variants follow its original."""
    group_of: dict[str, str] = {}
    passage_group = cache(digest)
    order = ["" if tone == ORIGINAL else tone for tone in tones]
    for index in sorted(range(len(ids)), key=order.__getitem__):
        if ids[index] not in group_of:
            group_of[ids[index]] = groups[index] or passage_group(contexts[index])
    return [group_of[id_] for id_ in ids]
