"""Whether a rewrite can stand in for its passage. No model is asked, so none is favoured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from aura_qa.models.replies import is_refusal

_SHORT_PASSAGE_ALLOWANCE = 150
_COPY_SIMILARITY = 95
_CAPITALISED = re.compile(r"(?<![\w'])[^\W\d_a-z][^\W_]+|(?<=@)\w+")
_SENTENCE_START = re.compile(r"""(\A|[.!?:;…\n"“(])[\W_]*\Z""")
_MARKS_A_NAME = re.compile(r":|'s\b| [A-Z][a-z]")
_NUMBER = re.compile(r"\d+(?:[.:]\d+|,\d{3})*")
_SPELT = "one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(value) for value, word in enumerate(_SPELT.split(), start=1)}


@dataclass(frozen=True)
class Fault:
    """`lost` has the words that the rewrite should have kept."""

    reason: str
    lost: tuple[str, ...] = ()


def longest_rewrite(length: int) -> int:
    return max(2 * length, length + _SHORT_PASSAGE_ALLOWANCE)


def find_fault(passage: str, rewrite: str, answers: Sequence[Sequence[str]] = ()) -> Fault | None:
    """The first check that fails. `answers` has the gold answers of each question."""
    passage, rewrite = (text.replace("\u2019", "'") for text in (passage, rewrite))
    before, after = _words(passage), _words(rewrite)
    if is_refusal(rewrite) and not is_refusal(passage):
        return Fault("refused")
    if fuzz.ratio(before, after, score_cutoff=_COPY_SIMILARITY):
        return Fault("copy")
    if not len(passage) / 2 <= len(rewrite) <= longest_rewrite(len(passage)):
        return Fault("wrong_length")
    present = [[answer for answer in gold if _holds(before, answer)] for gold in answers]
    kept_numbers = _numbers(rewrite)
    lost = {
        "lost_answer": [g[0] for g in present if g and not any(_holds(after, a) for a in g)],
        "lost_name": [name for name in names(passage) if not _holds(after, name)],
        "lost_number": [
            written
            for value, written in _numbers(passage).items()
            if value not in kept_numbers and written != "one"  # mostly a pronoun
        ],
    }
    words = tuple(dict.fromkeys(word for some in lost.values() for word in some))
    return next((Fault(reason, words) for reason, some in lost.items() if some), None)


def names(passage: str) -> list[str]:
    """Handles, and capitalised words that the start of a sentence does not explain."""
    ordinary = ENGLISH_STOP_WORDS | {"let", *re.findall(r"(?<![\w@])[a-z]+\b", passage)}
    found = []
    for word in _CAPITALISED.finditer(passage):
        lead = passage[max(word.start() - 20, 0) : word.start()]
        is_name = (
            word[0][0].isupper()
            and word[0].lower() not in ordinary
            and (not _SENTENCE_START.search(lead) or _MARKS_A_NAME.match(passage, word.end()))
        )
        if is_name or lead.endswith("@"):
            found.append(word[0])
    return list(dict.fromkeys(found))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _holds(words: str, phrase: str) -> bool:
    """Word boundaries count only in Latin letters and digits, since some scripts have none."""
    wanted = re.sub(r"^(a|an|the) ", "", _words(phrase))
    return bool(wanted and re.search(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])", words))


def _numbers(text: str) -> dict[str, str]:
    """Each number's value, and how it is written."""
    spelt = {_DIGITS[word]: word for word in _words(text).split() if word in _DIGITS}
    return spelt | {number.replace(",", ""): number for number in _NUMBER.findall(text)}
