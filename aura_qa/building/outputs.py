"""A build's rows, and its records of what was rejected."""

from collections.abc import Sequence

import pyarrow as pa
from datasets import Dataset

from aura_qa.building.candidates import Candidate
from aura_qa.building.panel import Panel
from aura_qa.building.quotas import Quota
from aura_qa.building.scanning import Scan
from aura_qa.building.writers import Writer
from aura_qa.core.hashing import digest
from aura_qa.core.names import public_name

PASSAGES_FILE, CANDIDATES_FILE = "passages.parquet", "candidates.parquet"

_TYPES = {
    "answers": pa.list_(pa.string()),
    "votes": pa.list_(pa.string()),
    "confidence": pa.float32(),
    "writer_confidence": pa.float32(),
    "bloom_level": pa.int64(),
    "confirmed": pa.bool_(),
}


def question_rows(quotas: Sequence[Quota], scan: Scan, writers: Sequence[Writer]) -> Dataset:
    """In an order that says nothing about emotion, with a passage's questions together."""
    kept = [(one, quota) for quota in quotas for one in quota.kept]
    kept.sort(key=lambda pair: (pair[0].passage.id, pair[0].question))
    return _typed(
        ("id", "context", "question", "answers", "group", "emotion", "confidence", "bloom_level"),
        ("writer", "small_model", "passage_id", "title", "author", "split"),
        rows=[
            (
                *(digest(one.passage.id, one.question), one.passage.text, one.question),
                *([one.answer], one.passage.book, one.passage.emotion, one.passage.confidence),
                *(one.bloom_level, one.writer, public_name(writers[quota.writer].small.name)),
                one.passage.id,
                *(scan.books[one.passage.book][name] for name in ("title", "author")),
                quota.split,
            )
            for one, quota in kept
        ],
    )


def passage_rows(panel: Panel) -> Dataset:
    return _typed(
        ("passage_id", "context", "group", "emotion", "confidence", "votes", "confirmed"),
        rows=[
            (one.id, one.text, one.book, one.emotion, one.confidence, votes, set(votes) == {"yes"})
            for one, votes in panel.votes.items()
        ],
    )


def candidate_rows(candidates: Sequence[Candidate]) -> Dataset:
    own = ["question", "answer", "bloom_level", "writer", "writer_confidence"]
    own += ["writer_reply", "small_reply", "status"]
    return _typed(
        ("passage_id", "context", "emotion"),
        own,
        rows=[
            (x.passage.id, x.passage.text, x.passage.emotion, *(getattr(x, name) for name in own))
            for x in candidates
        ],
    )


def _typed(*names: Sequence[str], rows: Sequence[Sequence[object]]) -> Dataset:
    """The columns have their types even when there are no rows."""
    columns = {
        name: pa.array([row[place] for row in rows], _TYPES.get(name, pa.string()))
        for place, name in enumerate(name for some in names for name in some)
    }
    return Dataset(pa.table(columns))
