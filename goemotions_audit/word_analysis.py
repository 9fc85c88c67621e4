"""How varied added context is beside the texts that people wrote."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from aura_qa.core.hashing import seeded_random
from goemotions_audit.rows import Row

SIDES = ("original_text", "addition")
ORDERS = (1, 2, 3)
_TOP_WORDS = 3


def words(text: str) -> list[str]:
    """Lower-case words, without placeholders such as GoEmotions' `[NAME]`."""
    text = re.sub(r"\[[A-Z]+\]", " ", text).lower().replace("\u2019", "'")
    return re.findall(r"[^\W_]+(?:'[^\W_]+)*", text)


def top_words(texts: Sequence[str]) -> list[tuple[str, float]]:
    """The commonest words but stop words and contractions, with their share of such words."""
    counts = Counter(
        word
        for text in texts
        for word in words(text)
        if word not in ENGLISH_STOP_WORDS and "'" not in word
    )
    return [(word, count / counts.total()) for word, count in counts.most_common(_TOP_WORDS)]


def distinct_n(corpora: Sequence[Sequence[str]], n: int) -> list[float | None]:
    """The share of each corpus's n-grams that are distinct.

    The share falls as a corpus grows, so each is sampled down to the size of the smallest.
    """
    grams = [[gram for text in texts for gram in _ngrams(words(text), n)] for texts in corpora]
    size = min(map(len, grams))
    drawn = (seeded_random("distinct", n).sample(some, size) for some in grams)
    return [len(set(some)) / size if size else None for some in drawn]


def word_analysis(rows: Sequence[Row]) -> dict[str, Any]:
    """Originals against additions, over the rows that have both, overall and by label."""
    added = [row for row in rows if row["addition"]]
    by_label = defaultdict(list)
    for row in added:
        for label in row["labels"]:
            by_label[label].append(row)
    ranked = sorted(by_label, key=lambda label: (-len(by_label[label]), label))
    return _compare(added) | {"per_label": {label: _compare(by_label[label]) for label in ranked}}


def _compare(rows: Sequence[Row]) -> dict[str, Any]:
    # With several samples an original comes several times, and must count once.
    corpora = [
        list({row["id"]: row["original_text"] for row in rows}.values()),
        [row["addition"] for row in rows],
    ]
    return {
        "rows": len(rows),
        "top_words": dict(zip(SIDES, map(top_words, corpora), strict=True)),
        **{f"distinct_{n}": dict(zip(SIDES, distinct_n(corpora, n), strict=True)) for n in ORDERS},
    }


def _ngrams(tokens: list[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
