"""Candidate questions: reading them from a reply, and the checks that need no model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz import fuzz
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from aura_qa.building.passages import Passage
from aura_qa.metrics.answers import answer_words, score_answer

KEPT, OPEN = "kept", "open"
MOST_ANSWER_WORDS = 3
_ALIKE_QUESTIONS = 90
# scikit-learn's list also has numbers and a few nouns, which can be answers.
EMPTY_WORDS = ENGLISH_STOP_WORDS - {
    *("one", "two", "three", "four", "five", "six", "eight", "nine", "ten", "eleven", "twelve"),
    *("fifteen", "twenty", "forty", "fifty", "sixty", "hundred", "first", "third", "fire", "mill"),
}

_LABELLED = re.compile(
    r"(?:^|(?<=\?))[\W\d_]*?(?P<kind>Q|A)(?:uestion|nswer)? ?\d*[*_]*:[*_]*", re.MULTILINE | re.I
)
_YES_OR_NO = re.compile(r"(is|are|was|were|do|does|did|has|have|had|can|could|will|would)\b", re.I)
_ABOUT_THE_TEXT = re.compile(r"\b(title|main idea|of the following|full name|last name)\b", re.I)


@dataclass
class Candidate:
    """`status` is `open` until a check fails, when it names that check, or until it is `kept`."""

    passage: Passage
    bloom_level: int | None
    writer: str
    question: str
    answer: str
    status: str = OPEN
    writer_reply: str | None = None
    small_reply: str | None = None
    writer_confidence: float | None = None


def parse_pairs(reply: str) -> list[tuple[str, str]]:
    """Each question that an answer follows, whatever numbering or emphasis they come in."""
    _, *parts = _LABELLED.split(reply)
    texts = (text.strip().partition("\n")[0].strip(" *_") for text in parts[1::2])
    labelled = list(zip(map(str.upper, parts[::2]), texts, strict=True))
    return [
        (question, answer.strip("\"'\u201c\u201d").removesuffix(".").strip("\"'\u201c\u201d"))
        for (first, question), (second, answer) in pairwise(labelled)
        if first + second == "QA"
    ]


def form_problem(candidate: Candidate) -> str | None:
    question, answer = candidate.question, candidate.answer
    if not question.endswith("?") or len(question.split()) < 3 or not answer_words(answer):
        return "malformed"
    if len(answer.split()) > MOST_ANSWER_WORDS:
        return "long_answer"
    is_empty = set(answer_words(answer)) <= EMPTY_WORDS
    if is_empty or _YES_OR_NO.match(question) or _ABOUT_THE_TEXT.search(question):
        return "vague"
    return "answer_in_question" if score_answer(question, [answer])["contains"] else None


def repeats(candidate: Candidate, others: Iterable[Candidate]) -> bool:
    """Whether one of the passage's other questions has the same answer or nearly the same words."""
    return any(
        answer_words(candidate.answer) == answer_words(other.answer)
        or fuzz.ratio(candidate.question.lower(), other.question.lower()) >= _ALIKE_QUESTIONS
        for other in others
    )
