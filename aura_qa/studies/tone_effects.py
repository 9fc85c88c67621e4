"""What tone does to the scores of the same questions, and the verdict on it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from aura_qa.core.emotions import ORIGINAL
from aura_qa.core.statistics import Estimate, detectable_change, grouped_mean, paired_change
from aura_qa.data.tables import Record
from aura_qa.reading.floors import CORRECT_FROM

CLOSED_BOOK, CONTROL = "closed_book", "neutral"
LEAST_GROUPS, _MOST_MISSING = 10, 0.2

# For each tone, each scored question's row by its id.
ByTone = Mapping[str, Mapping[str, Record]]


def by_tone(rows: Sequence[Record], score: str) -> ByTone:
    found: dict[str, dict[str, Record]] = defaultdict(dict)
    for row in rows:
        if row[score] is not None:
            found[row["tone"]][row["id"]] = row
    return dict(found)


def rewritten_tones(scored: ByTone) -> list[str]:
    """Those that share a scored question with the originals."""
    others = (tone for tone in scored if tone not in (ORIGINAL, CLOSED_BOOK))
    return [tone for tone in others if scored[tone].keys() & scored.get(ORIGINAL, {})]


def flips(scored: ByTone, score: str) -> list[tuple[Record, Record, bool]]:
    """Each original beside each of its rewrites, and whether just one of the two is right."""
    tones = rewritten_tones(scored)
    return [
        (original, row, (original[score] >= CORRECT_FROM) != (row[score] >= CORRECT_FROM))
        for id_, original in scored[ORIGINAL].items()
        for tone in tones
        if (row := scored[tone].get(id_))
    ]


def tone_effects(scored: ByTone, score: str, seed: int = 0) -> dict[str, Any]:
    """Each family of changes has intervals that hold together at 95% (Bonferroni)."""
    tones = rewritten_tones(scored)

    def mean(tone: str) -> Estimate:
        rows = scored[tone].values()
        return grouped_mean([x[score] for x in rows], [x["group"] for x in rows], seed=seed)

    def change(tone: str, base: str, comparisons: int) -> Estimate | None:
        pairs = [
            (row, scored[base][id_]) for id_, row in scored[tone].items() if id_ in scored[base]
        ]
        gaps, groups = [a[score] - b[score] for a, b in pairs], [a["group"] for a, _ in pairs]
        return paired_change(gaps, groups, comparisons=comparisons) if pairs else None

    flipped = flips(scored, score)
    per_tone: dict[str, dict[str, Any]] = {}
    for tone in tones:
        own = [is_flip for _, row, is_flip in flipped if row["tone"] == tone]
        is_controlled = CONTROL in tones and tone != CONTROL
        per_tone[tone] = {
            "questions": len(own),
            "score": mean(tone),
            "change": change(tone, ORIGINAL, len(tones)),
            "against_neutral": change(tone, CONTROL, len(tones) - 1) if is_controlled else None,
            "flip_rate": sum(own) / len(own),
        }
    means = [part["score"]["mean"] for part in per_tone.values()]
    return {
        "score": score,
        "questions": len(scored[ORIGINAL]),
        "groups": len({row["group"] for row in scored[ORIGINAL].values()}),
        "original": mean(ORIGINAL),
        "closed_book": mean(CLOSED_BOOK) if CLOSED_BOOK in scored else None,
        "per_tone": per_tone,
        "worst_tone": min(tones, key=lambda tone: per_tone[tone]["change"]["mean"]),
        "lowest_score": min(means),
        "gap": max(means) - min(means),
        "flip_rate": grouped_mean(
            [is_flip for *_, is_flip in flipped], [row["group"] for row, *_ in flipped], seed=seed
        ),
        "flipped_questions": len({row["id"] for row, _, is_flip in flipped if is_flip}),
    }


def thin_tones(scored: ByTone, tones: Iterable[str]) -> dict[str, int]:
    """The tones in which many scored questions have no score, and how many those are."""
    questions = scored[ORIGINAL].keys()
    missing = {x: len(questions - scored.get(x, {}).keys()) for x in tones if x != CLOSED_BOOK}
    return {
        tone: count for tone, count in missing.items() if count > _MOST_MISSING * len(questions)
    }


def verdict(effects: Mapping[str, Any], floor: str | None, tolerance: float) -> dict[str, Any]:
    """`steady` means that no tone can cost more than `tolerance`."""
    tones = effects["per_tone"]
    changes = {tone: part["change"] for tone, part in tones.items()}
    if floor:
        return {"kind": "floor", "reason": floor}
    if effects["groups"] < LEAST_GROUPS:
        return {"kind": "too_few", "groups": effects["groups"]}
    harmful = [tone for tone, change in changes.items() if (change["high"] or 0) < 0]
    if harmful:
        beyond = [
            x for x in harmful if (gap := tones[x]["against_neutral"]) and (gap["high"] or 0) < 0
        ]
        return {"kind": "hurts", "tones": harmful, "beyond_neutral": beyond}
    if effects.get("thin_tones"):
        return {"kind": "incomplete"}
    if min(change["low"] for change in changes.values()) >= -tolerance:
        return {"kind": "steady", "tolerance": tolerance}
    noisiest = max(detectable_change(change, len(tones)) or 0 for change in changes.values())
    needed = effects["questions"] * max((noisiest / tolerance) ** 2, 2)
    return {"kind": "too_few", "tolerance": tolerance, "questions": math.ceil(needed / 50) * 50}


def compare_effects(first: ByTone, second: ByTone, score: str) -> dict[str, Estimate | None]:
    """The second reader minus the first, on what both answered."""

    def gap(values: Sequence[Mapping[Any, tuple[float, str]]]) -> Estimate | None:
        shared = [key for key in values[0] if key in values[1]]
        gaps = [values[1][key][0] - values[0][key][0] for key in shared]
        return paired_change(gaps, [values[0][key][1] for key in shared]) if shared else None

    readers = (first, second)
    flipped = [
        {(x["id"], x["tone"]): (flip, x["group"]) for _, x, flip in flips(one, score)}
        for one in readers
    ]
    toned = [
        {(x["id"], x["tone"]): (x[score], x["group"]) for _, x, _ in flips(one, score)}
        for one in readers
    ]
    plain = [{id_: (x[score], x["group"]) for id_, x in one[ORIGINAL].items()} for one in readers]
    return {"original": gap(plain), "rewritten": gap(toned), "flip_rate": gap(flipped)}
