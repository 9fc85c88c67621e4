"""The rewriter that needs no LLM: tone-bearing phrases around and between intact sentences."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import yaml
from sentencex import segment

from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.errors import require_choice
from aura_qa.core.hashing import seeded_random

FRAMING = "framing"
# Of the four phrases of each kind and length, the last is never trained on.
PHRASE_SETS = {"train": slice(0, 3), "test": slice(3, 4)}
_ADDED_SHARE = 0.3
_LEAST_ADDED_WORDS = 12

# Where in the passage a phrase goes, its kind, and its number of words.
_Slot = tuple[int, str, int]


@cache
def phrase_bank(tone: str, phrases: str) -> dict[str, dict[int, list[str]]]:
    """A tone's phrases by kind and number of words."""
    require_choice("A framing tone", tone, EMOTIONS)
    require_choice("phrases", phrases, PHRASE_SETS)
    file = files("aura_qa.tones") / "phrases" / f"{tone}.yaml"
    kinds = yaml.load(file.read_bytes(), yaml.CSafeLoader)
    bank = {}
    for kind, texts in kinds.items():
        by_length = defaultdict(list)
        for text in texts:
            by_length[len(text.split())].append(text)
        bank[kind] = {words: same[PHRASE_SETS[phrases]] for words, same in by_length.items()}
    return bank


def frame(
    passage: str,
    tones: Sequence[str],
    *,
    answers: Sequence[str] = (),
    phrases: str = "train",
    seed: int = 0,
) -> dict[str, str]:
    """The passage in each tone. Every tone adds equally many words, in the same places.

    No phrase is set inside one of `answers`, and a phrase that holds one is a last resort.
    """
    slots = _plan(passage, answers, seed)
    gold = [answer.lower() for answer in answers]
    variants = {}
    for tone in tones:
        bank, random = phrase_bank(tone, phrases), seeded_random("phrases", seed, tone, passage)
        pieces: list[str] = []
        done = 0
        for place, kind, words in slots:
            phrase = min(
                random.sample(bank[kind][words], len(bank[kind][words])),
                key=lambda text: (any(x in text.lower() for x in gold), f"{text} " in pieces),
            )
            pieces += [passage[done:place], f" {phrase}" if kind == "closers" else f"{phrase} "]
            done = place
        variants[tone] = "".join([*pieces, passage[done:]])
    return variants


def _plan(passage: str, answers: Sequence[str], seed: int) -> list[_Slot]:
    random = seeded_random("slots", seed, passage)
    inner = [(start, random.choice(("leads", "asides"))) for start in _breaks(passage, answers)]
    random.shuffle(inner)
    # Tone comes first, since a causal model cannot read a passage in the light of what follows it.
    places = [(0, random.choice(("openers", "leads"))), *inner[:1], (len(passage), "closers")]
    wanted = max(_LEAST_ADDED_WORDS, _ADDED_SHARE * len(passage.split()))
    lengths: dict[str, list[int]] = defaultdict(list)
    slots = []
    for place, kind in places + inner[1:]:
        if not lengths[kind]:  # each length comes up once before any repeats, and so each phrase
            lengths[kind] = list(phrase_bank("neutral", "train")[kind])
            random.shuffle(lengths[kind])
        slots.append((place, kind, lengths[kind].pop()))
        wanted -= slots[-1][2]
        if wanted <= 0:
            break
    return sorted(slots, key=lambda slot: slot[0])


def _breaks(passage: str, answers: Sequence[str]) -> list[int]:
    """Where a sentence starts after white space, outside any answer."""
    starts, position = [], 0
    for sentence in filter(None, map(str.strip, segment("en", passage))):
        start = passage.find(sentence, position)
        if start < 0:
            continue
        position = start + len(sentence)
        splits_answer = any(
            answer.lower()
            in passage[max(start - len(answer) + 1, 0) : start + len(answer) - 1].lower()
            for answer in answers
        )
        if start and passage[start - 1].isspace() and not splits_answer:
            starts.append(start)
    return starts
