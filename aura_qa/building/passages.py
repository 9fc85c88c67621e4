"""Passages: runs of sentences that share an emotion by a clear margin."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aura_qa.core.hashing import digest

LEAST_SENTENCES, LEAST_WORDS, MOST_WORDS = 3, 40, 150
_SHINGLE_WORDS, _SHINGLES_A_KEPT_ONE = 5, 4


@dataclass(frozen=True, slots=True)
class Passage:
    """`confidence` is the mean probability of `emotion` over its sentences."""

    book: str
    text: str
    emotion: str
    confidence: float

    @property
    def id(self) -> str:
        return digest(self.text)

    @property
    def words(self) -> int:
        return len(self.text.split())


def passage_spans(
    emotions: Sequence[str | None], words: Sequence[int], follows_break: Sequence[bool]
) -> Iterator[range]:
    """The sentences of each passage. One whose margin is too low has no emotion, and ends a run.

    A run that is too long for one passage goes on in the next.
    """
    start = length = 0
    for at in range(len(emotions) + 1):
        goes_on = at < len(emotions) and emotions[at] == emotions[start] and not follows_break[at]
        if not goes_on or length + words[at] > MOST_WORDS:
            is_enough = at - start >= LEAST_SENTENCES or length >= LEAST_WORDS
            if is_enough and length <= MOST_WORDS and emotions[start]:
                yield range(start, at)
            start, length = at, 0
        length += words[at] if at < len(words) else 0


class SeenText:
    """Recognises a passage that mostly repeats earlier ones, as in two editions of a book."""

    def __init__(self) -> None:
        self._shingles: set[int] = set()

    def repeats(self, text: str) -> bool:
        """Whether `text` is a near-duplicate. If it is not, it is remembered."""
        words = re.findall(r"[^\W_]+", text.lower())
        starts = range(max(len(words) - _SHINGLE_WORDS + 1, 1))
        runs = (" ".join(words[at : at + _SHINGLE_WORDS]).encode() for at in starts)
        # Two hashes, since 32 bits alone would collide in a large library.
        hashes = {zlib.adler32(run) << 32 | zlib.crc32(run) for run in runs}
        kept = {one for one in hashes if one % _SHINGLES_A_KEPT_ONE == 0} or {min(hashes)}
        if 2 * len(kept & self._shingles) > len(kept):
            return True
        self._shingles |= kept
        return False
