"""The three scores of a short answer."""

import re
import string
from collections import Counter
from collections.abc import Sequence

SCORES = ("exact_match", "f1", "contains")

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def answer_words(text: str) -> list[str]:
    """SQuAD's normalisation: lower case, without ASCII punctuation or articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_WITHOUT_PUNCTUATION)).split()


def score_answer(prediction: str, answers: Sequence[str]) -> dict[str, float]:
    """Each score from 0 to 1, the best over the gold `answers`."""
    scores = [_scores(prediction, answer) for answer in answers]
    return dict(zip(SCORES, map(max, zip(*scores, strict=True)), strict=True))


def _scores(prediction: str, answer: str) -> tuple[float, float, float]:
    split = answer_words if answer_words(answer) else _words_as_written
    predicted, gold = split(prediction), split(answer)
    if predicted == gold:
        return 1.0, 1.0, 1.0
    shared = (Counter(predicted) & Counter(gold)).total()
    contains = bool(gold) and f" {' '.join(gold)} " in f" {' '.join(predicted)} "
    return 0.0, 2 * shared / (len(predicted) + len(gold)), float(contains)


def _words_as_written(text: str) -> list[str]:
    """For answers such as "A" or "?", which would otherwise match an empty reply."""
    return [word.strip(string.punctuation) or word for word in text.lower().split()]
