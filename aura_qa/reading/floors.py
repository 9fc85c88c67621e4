"""When a score says too little about reading to carry a verdict."""

from collections.abc import Mapping
from typing import Any

FLOOR = 0.05
CORRECT_FROM = 0.5


def floor_reason(score: str, share_correct: float, reading: Mapping[str, Any]) -> str | None:
    """Why `score` is at its floor, if it is. `reading` is `evaluate_qa`'s metrics."""
    if share_correct < FLOOR:
        return f"{share_correct:.1%} of answers are right, under {FLOOR:.0%}"
    copying = reading["copy_baseline"]
    if score == "contains" and (reading["intervals"][score][0] or share_correct) <= copying:
        return f"{share_correct:.1%} is not above the {copying:.1%} of copying from the passage"
    return None
