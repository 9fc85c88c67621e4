"""Agreement among raters who each say yes or no. An item is the list of its votes."""

from collections.abc import Iterable, Sequence
from statistics import fmean

Votes = Sequence[bool]


def share(flags: Iterable[bool | float | None]) -> float | None:
    """The mean of those that are known."""
    known = [flag for flag in flags if flag is not None]
    return fmean(known) if known else None


def majority(votes: Votes) -> bool | None:
    """None for a tie."""
    return None if 2 * sum(votes) == len(votes) else 2 * sum(votes) > len(votes)


def unanimity(items: Sequence[Votes]) -> float | None:
    return share(len(set(votes)) == 1 for votes in items if len(votes) > 1)


def pairwise_agreement(items: Sequence[Votes]) -> float | None:
    return share(1 - _disagreement(votes) for votes in items if len(votes) > 1)


def krippendorff_alpha(items: Sequence[Votes]) -> float | None:
    """One minus the disagreement within items over that between any two votes."""
    paired = [votes for votes in items if len(votes) > 1]
    pooled = [vote for votes in paired for vote in votes]
    if len(set(pooled)) < 2:
        return None
    within = sum(len(votes) * _disagreement(votes) for votes in paired) / len(pooled)
    return 1 - within / _disagreement(pooled)


def _disagreement(votes: Votes) -> float:
    """The share of pairs of votes that differ."""
    return 2 * sum(votes) * (len(votes) - sum(votes)) / (len(votes) * (len(votes) - 1))
