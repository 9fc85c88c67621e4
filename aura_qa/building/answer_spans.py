"""Short phrases of a passage that could be answers, for a writer that cannot pick its own."""

import re

from aura_qa.building.candidates import EMPTY_WORDS, MOST_ANSWER_WORDS
from aura_qa.core.hashing import seeded_random

_WORD_OR_MARK = re.compile(r"(?:Mrs?|Dr|St)\.|[^\W_]+(?:[-'][^\W_]+)*|\S")
_DETERMINERS = {"a", "an", "the", "his", "her", "my", "their", "our", "your", "its"}
_PREPOSITIONS = {"of", "with", "in", "on", "at", "from", "by", "for", "into"}


def answer_spans(text: str, count: int, seed: object) -> list[str]:
    """Up to `count` names and noun phrases, in seeded order.

    Without a tagger, such a phrase is a run of content words that follows a determiner or a
    preposition, or that has capitals in the middle of a sentence.
    """
    spans, run, before = {}, list[str](), "."
    for token in (*_WORD_OR_MARK.findall(text), "."):
        is_content = token[0].isalnum() and token.lower() not in EMPTY_WORDS
        ends_name = bool(run) and run[-1][0].isupper() and not token[0].isupper()
        if is_content and not ends_name and not token.startswith("I'"):
            run.append(token)
            continue
        is_name = before[0].isalnum() and all(word[0].isupper() for word in run)
        is_phrase = before.lower() in _DETERMINERS | _PREPOSITIONS
        if 0 < len(run) <= MOST_ANSWER_WORDS and (is_name or is_phrase):
            spans[" ".join(run).lower()] = " ".join(run).removesuffix("'s")
        run, before = [], token
    found = list(spans.values())
    seeded_random("spans", text, seed).shuffle(found)
    return found[:count]
