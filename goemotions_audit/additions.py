"""From an LLM's reply to the one or two sentences that may be appended, or the reason why not."""

import re
from dataclasses import dataclass

from rapidfuzz import fuzz
from sentencex import segment

from aura_qa.models.replies import Reply, is_refusal
from goemotions_audit.emotion_words import find_emotion_word

ADDED = "added"
_MOST_SENTENCES = 2
_SAME = 88
_QUOTES = '"\u201c\u201d'
_WORD = re.compile(r"[^\W_]+")
_HEADING = r"(?:sentences?|post|follow-up|continuation|addition|version|edit)\b"
_PREAMBLE = re.compile(
    rf"(?:.{{0,30}}\bhere(?: is|.s| are)\b[^:]{{0,40}}{_HEADING}[^:]{{0,60}}"
    rf"|\W*(?:\w+ )?{_HEADING}|[^:.]{{0,50}} would (?:add|reply|write|say)):[\s*]+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Addition:
    """`text` is None unless `status` is `added`."""

    text: str | None
    status: str = ADDED


def read_addition(reply: Reply, original: str, banned: tuple[str, ...]) -> Addition:
    written = reply.text or reply.partial
    sentences = _new_sentences(written, original)
    # Where the cut falls after the sentences that we keep, the whole reply would give the same.
    if reply.status != "ok" and len(sentences) <= _MOST_SENTENCES:
        return Addition(None, reply.status)
    text = _unquoted(" ".join(sentences[:_MOST_SENTENCES]))
    if not text:
        return Addition(None, "echo" if _words(written) else "malformed")
    if is_refusal(text):
        return Addition(None, "refused")
    if find_emotion_word(text, banned):
        return Addition(None, "emotion_word")
    return Addition(text)


def _new_sentences(written: str, original: str) -> list[str]:
    written = _without_echo(written, original)
    if preamble := _PREAMBLE.match(written):
        written = _without_echo(written[preamble.end() :], original)
    known = [_words(part) for part in (original, *segment("en", original))]
    sentences = []
    for sentence in segment("en", _unquoted(written)):
        words = _words(sentence)
        if words and all(fuzz.ratio(words, part) < _SAME for part in known):
            sentences.append(" ".join(sentence.split()))
            known.append(words)
    return sentences


def _without_echo(written: str, original: str) -> str:
    """What follows the original, if the reply opens with it, give or take case and punctuation."""
    wanted, found = _words(original), list(_WORD.finditer(written))
    count = len(wanted.split())
    if not count:
        return written.removeprefix(original)
    ends = [word.end() for word in found[max(count - 3, 0) : count + 2]]
    end = max(ends, key=lambda end: fuzz.ratio(_words(written[:end]), wanted), default=0)
    if fuzz.ratio(_words(written[:end]), wanted) < _SAME:
        return written
    # "No one came." does not echo "No".
    if count < 4 and re.match(r",? +[a-z]|['\u2019-]\w", written[end:]):
        return written
    return re.sub(r"^\W*\s|^\W+$", "", written[end:], count=1)


def _unquoted(text: str) -> str:
    """Without quotation marks that wrap the whole text or have lost their partner."""
    text = text.strip()
    marks = sum(map(text.count, _QUOTES))
    wrapped = marks == 2 and text[0] in _QUOTES and text[-1] in _QUOTES
    return text.strip(_QUOTES).strip() if wrapped or marks == 1 else text


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.lower()))
