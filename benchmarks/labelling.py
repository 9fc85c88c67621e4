"""Labelling book sentences beside a transformers pipeline, and how scanning grows with the books.

python -m benchmarks.labelling speed BOOKS CLASSIFIER
python -m benchmarks.labelling scaling BOOKS CLASSIFIER
"""

import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from cyclopts import App
from datasets import Dataset
from transformers import pipeline

from aura_qa import EMOTIONS, EmotionClassifier, label_emotions
from aura_qa.building.books import read_books
from aura_qa.building.prose import read_prose
from aura_qa.building.scanning import scan_books
from aura_qa.labelling.cascade import Labels
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.stock.settings import peer_batch, peer_dtype

app = App()


def time_ours(classifier, texts):
    opened = EmotionClassifier(classifier)
    opened.classify(texts[:8])
    start = time.perf_counter()
    labels = label_emotions(Dataset.from_dict({"text": texts}), opened).to_dict()["emotion"]
    return time.perf_counter() - start, labels, peak_megabytes()


def time_pipeline(classifier, texts, settings):
    """For each batch size and order. One process serves all, since none leaves a cache."""
    classify = pipeline("text-classification", classifier, truncation=True, dtype=peer_dtype())
    results = []
    classify(texts[:8])
    for batch_size, by_length in settings:
        start = time.perf_counter()
        order = np.argsort([*map(len, texts)]) if by_length else np.arange(len(texts))
        found = classify([texts[row] for row in order], batch_size=batch_size, top_k=None)
        seconds = time.perf_counter() - start
        # By the cascade's rule, in which sarcasm needs one half and not just the lead.
        scores = ({x["label"]: x["score"] for x in found[place]} for place in np.argsort(order))
        labels = Labels(np.array([[one.get(x, 0) for x in EMOTIONS] for one in scores])).emotions
        results.append((seconds, labels, peak_megabytes()))
    return results


@app.command
def speed(books: str, classifier: str, *, sentences: int = 2000):
    """A seeded sample of sentences. `classifier` must have a single member."""
    every = [one.text for book in read_books(books) for one in read_prose(book.text)[0]]
    texts = random.Random(0).sample(every, min(sentences, len(every)))
    settings = [(peer_batch(32), True), (peer_batch(4), False), (peer_batch(16), False)]
    ours = in_fresh_process(time_ours, classifier, texts)
    runs = {"label_emotions": ours} | {
        f"pipeline, batch {size}{', sorted by length' if by_length else ''}": result
        for (size, by_length), result in zip(
            settings, in_fresh_process(time_pipeline, classifier, texts, settings), strict=True
        )
    }
    show(
        f"{len(texts):,} sentences",
        ("Contender", "Sentences/s", "Time / ours", "Same label", "Peak MB"),
        [
            (
                name,
                len(texts) / seconds,
                seconds / ours[0],
                np.mean(np.equal(labels, ours[1])),
                peak,
            )
            for name, (seconds, labels, peak) in runs.items()
        ],
    )


def time_scan(books, classifier, count, characters):
    opened = EmotionClassifier(classifier)
    opened.classify(["Warm up."])
    prose = (book for book in read_books(books) if read_prose(book.text[:characters])[0])
    chosen = [
        replace(x, text=x.text[:characters]) for _, x in zip(range(count), prose, strict=False)
    ]
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        scan = scan_books(chosen, opened, Path(cache), margin=0.25)
        return len(chosen), scan.counts["sentences"], time.perf_counter() - start, peak_megabytes()


@app.command
def scaling(books: str, classifier: str, *, fewer: int = 2, characters: int = 100_000):
    """From text to passages, for `fewer` books and ten times as many, cut to equal length."""
    runs = [
        in_fresh_process(time_scan, books, classifier, n, characters) for n in (fewer, 10 * fewer)
    ]
    show("Scanning", ("Books", "Sentences", "Seconds", "Peak MB"), runs)


if __name__ == "__main__":
    app()
