"""Which books are English narrative prose, and the sentences of that prose."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from sentencex import segment
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

# About half of English words are stop words; in other languages, a tenth happen to be.
_LEAST_STOP_WORDS = 0.25
_MOST_VERSE = _MOST_DIALOGUE = 0.5
_WRAPPED_LINE, _VERSE_LINE, _HEADING_WORDS, _LEAST_SPEECHES = 120, 62, 12, 5

_BLANK_LINE, _LONGEST_PARAGRAPH = r"\n\s*\n", 100
_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\ufeff\u200b\u00ad")
_NOTE = re.compile(r"\[(Illustration|Picture|Footnote|Sidenote)[^\[\]]*\]|[\[{](\d+|[A-Z*])[\]}]")
_ITALICS = re.compile(r"(?<![^\W_])_+|_+(?![^\W_])")
_HEADING = re.compile(
    r"(chapter|book|part|letter|volume|canto|stave) ([\divxlc]+|[a-z]+)\b(\.|:|$)", re.I
)
_APPARATUS = re.compile(
    r"gutenberg|transcrib|proofread|\be-?(book|text)\b|https?:|www\.|\S@\S|^produced by"
    r"|all rights reserved|copyright|[|=<>^~]|\*.*\*|^[*\[]",
    re.IGNORECASE,
)
# The replacement character, controls, and UTF-8 that was read as Latin-1.
_BROKEN = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f\x7f-\x9f]|[\xc2\xc3][\x80-\xbf]|\xe2\u20ac")
_QUOTE_MARK = re.compile(r"\"|(?<!\w)'|'(?!\w)")
_SPEAKER = re.compile(r"((?:[A-Z][\w']*\.? ){0,2}[A-Z][\w']+)[.:] ")
_TITLES = {"Mr", "Mrs", "Dr", "St", "Ms"}
_QUOTED = re.compile(r"\"[^\"]*\"|(?<![\w.,!?])'(?:[^']|(?<=\w)'(?=\w))*(?<=[.,!?;\u2014])'")


@dataclass(frozen=True)
class Sentence:
    """`follows_break` is true after a heading, verse or anything else that is not prose."""

    text: str
    follows_break: bool


@dataclass(frozen=True)
class _Paragraph:
    text: str
    kind: str


def read_prose(text: str) -> tuple[list[Sentence], str | None]:
    """A book's sentences, or none and the reason why the book is left out."""
    paragraphs = list(map(_paragraph, _blocks(text)))
    if reason := _exclusion(paragraphs):
        return [], reason
    sentences, follows_break = [], True
    for paragraph in paragraphs:
        if paragraph.kind != "prose":
            follows_break = True
            continue
        for sentence in _sentences(paragraph.text):
            sentences.append(Sentence(sentence, follows_break))
            follows_break = False
    return sentences, None


def _sentences(paragraph: str) -> list[str]:
    """The segmenter keeps a quotation whole, however long, so it is not shown the marks."""
    unquoted = _QUOTE_MARK.sub(" ", paragraph)
    cuts, at = [], 0
    for sentence in filter(None, map(str.strip, segment("en", unquoted))):
        at = unquoted.index(sentence, at)
        if not sentence[0].islower():  # as in: "Stop!" he said.
            # Back to the last space, so that an opening mark stays with its sentence.
            cuts.append(paragraph.rfind(" ", 0, at) + 1)
        at += len(sentence)
    spans = pairwise(sorted({0, *cuts, len(paragraph)}))
    return [paragraph[start:stop].strip() for start, stop in spans]


def _blocks(text: str) -> Iterator[list[str]]:
    """Each paragraph's lines. Blank lines or indents part them; unwrapped, each is a line."""
    text = unicodedata.normalize("NFC", text).translate(_MARKS)
    widths = [len(line) for line in text.split("\n") if line.strip()]
    is_wrapped = bool(widths) and 2 * sum(x for x in widths if x <= _WRAPPED_LINE) > sum(widths)
    is_spaced = len(re.findall(_BLANK_LINE, text)) * _LONGEST_PARAGRAPH > len(widths)
    for block in re.split((_BLANK_LINE if is_spaced else r"\n\s+") if is_wrapped else "\n", text):
        if block.strip():
            yield [line.strip() for line in block.strip().split("\n")]


def _paragraph(lines: Sequence[str]) -> _Paragraph:
    joined = re.sub(r"(?<=\w-)\n|(?<=--)\n|\n(?=--)", "", "\n".join(lines))
    text = " ".join(_ITALICS.sub("", _NOTE.sub("", joined)).replace("--", "\u2014").split())
    if _is_verse(lines):
        return _Paragraph(text, "verse")
    is_short = len(text.split()) <= _HEADING_WORDS
    is_open = not re.search(r"[.!?,;:\u2014\u2026][\"')]*$", text)
    is_heading = text == text.upper() or (is_short and (is_open or _HEADING.match(text)))
    is_other = is_heading or _APPARATUS.search(text) or _BROKEN.search(text)
    return _Paragraph(text, "other" if is_other else "prose")


def _is_verse(lines: Sequence[str]) -> bool:
    """Short lines that nearly all start with a capital, as wrapped prose seldom does."""
    capitals = sum(line.lstrip("\"'_(")[:1].isupper() for line in lines[1:])
    is_short = len(lines) > 1 and median(map(len, lines[:-1])) < _VERSE_LINE
    return is_short and capitals >= 0.8 * (len(lines) - 1)


def _exclusion(paragraphs: Sequence[_Paragraph]) -> str | None:
    prose, verse = ([p.text for p in paragraphs if p.kind == kind] for kind in ("prose", "verse"))
    size = sum(map(len, prose))
    if not size + sum(map(len, verse)):
        return "no prose"
    words = Counter(word for text in (*prose, *verse) for word in re.findall(r"\w+", text.lower()))
    if sum(words[word] for word in ENGLISH_STOP_WORDS) < _LEAST_STOP_WORDS * words.total():
        return "not English"
    if (share := 1 - size / (size + sum(map(len, verse)))) > _MOST_VERSE:
        return f"verse ({share:.0%})"
    speakers = [found[1] if (found := _SPEAKER.match(text)) else None for text in prose]
    cast = {name for name, count in Counter(speakers).items() if count >= _LEAST_SPEECHES}
    cast -= {None, *_TITLES}
    spoken = sum(len(text) for text, name in zip(prose, speakers, strict=True) if name in cast)
    if spoken > _MOST_DIALOGUE * size:
        return f"a play ({spoken / size:.0%} speeches)"
    quoted = sum(len(speech) for text in prose for speech in _QUOTED.findall(text))
    return f"dialogue ({quoted / size:.0%})" if quoted > _MOST_DIALOGUE * size else None
