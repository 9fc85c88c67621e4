"""From books to passages. Each book's labelled sentences are kept, so it is read only once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

from aura_qa.building.books import Book
from aura_qa.building.passages import Passage, SeenText, passage_spans
from aura_qa.building.prose import read_prose
from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.files import writing_whole
from aura_qa.core.hashing import digest
from aura_qa.labelling.cascade import EmotionClassifier
from aura_qa.labelling.cluster import map_with_classifier
from aura_qa.labelling.labelling import label_table

logger = logging.getLogger(__name__)

SWEPT_MARGINS = tuple(round(0.05 + 0.025 * step, 3) for step in range(19))


@dataclass(frozen=True)
class Scan:
    """`books` has each book's title, author, and why it is left out or how many passages it gave.

    `counts` follows the sentences to the passages, and `sweep` does so for other margins.
    """

    books: dict[str, dict[str, Any]]
    passages: list[Passage]
    counts: Counter[str]
    sweep: list[dict[str, Any]]

    def digest(self) -> str:
        return digest([(one.book, one.id, one.emotion) for one in self.passages])


def scan_books(
    books: Iterable[Book],
    classifier: EmotionClassifier,
    cache: Path,
    *,
    margin: float,
    ray: str | None = None,
) -> Scan:
    described: dict[str, dict[str, Any]] = {}
    stored: dict[str, Path] = {}
    waiting: list[Path] = []

    def unlabelled() -> Iterator[pa.Table]:
        for book in tqdm(books, "Reading books", unit="book", leave=False):
            sentences, reason = ([], book.problem) if book.problem else read_prose(book.text)
            described[book.name] = {"title": book.title, "author": book.author, "left_out": reason}
            if reason:
                logger.warning("Left out %s: %s.", book.name, reason)
                continue
            columns = {
                name: [getattr(x, name) for x in sentences] for name in ("text", "follows_break")
            }
            stored[book.name] = cache / f"{digest(classifier.identity, columns)}.parquet"
            if not stored[book.name].exists():
                waiting.append(stored[book.name])
                yield pa.table(columns)

    work = partial(label_table, column="text")
    for table in map_with_classifier(work, classifier, unlabelled(), ray=ray):
        with writing_whole(waiting.pop(0)) as scratch:
            pq.write_table(table, scratch)
    return _form_passages(described, stored, margin)


def _form_passages(
    books: dict[str, dict[str, Any]], stored: Mapping[str, Path], margin: float
) -> Scan:
    passages, counts, seen = [], Counter[str](), SeenText()
    swept: dict[float, dict[str, list[float]]] = {x: defaultdict(list) for x in SWEPT_MARGINS}
    for name, path in stored.items():
        columns = ["text", "follows_break", "emotion", "confidence", "margin"]
        sentences = pq.read_table(path, columns=columns).to_pydict()
        sentences["words"] = [len(text.split()) for text in sentences["text"]]
        counts["sentences"] += len(sentences["text"])
        counts["clear_sentences"] += sum(lead >= margin for lead in sentences["margin"])
        books[name]["passages"] = 0
        for span, emotion, confidence in _runs(sentences, margin):
            text = " ".join(sentences["text"][span.start : span.stop])
            counts.update(passage_sentences=len(span), passages=1)
            if not seen.repeats(text):
                passages.append(Passage(name, text, emotion, confidence))
                books[name]["passages"] += 1
        for other, found in swept.items():
            for _, emotion, confidence in _runs(sentences, other):
                found[emotion].append(confidence)
    return Scan(books, passages, counts, [_sweep_point(*item) for item in swept.items()])


def _runs(sentences: Mapping[str, list[Any]], margin: float) -> Iterator[tuple[range, str, float]]:
    leads = zip(sentences["emotion"], sentences["margin"], strict=True)
    clear = [emotion if lead >= margin else None for emotion, lead in leads]
    for span in passage_spans(clear, sentences["words"], sentences["follows_break"]):
        yield span, str(clear[span.start]), fmean(sentences["confidence"][span.start : span.stop])


def _sweep_point(margin: float, found: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    confidences = [one for some in found.values() for one in some]
    return {
        "margin": margin,
        "passages": {emotion: len(found.get(emotion, ())) for emotion in EMOTIONS},
        "mean_confidence": fmean(confidences) if confidences else None,
    }
