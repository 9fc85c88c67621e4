"""Which tokens of two variants of a passage are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import LCSseq

from aura_qa.models.prefix_tree import Indices

ALIGNMENTS = ("matched", "positional", "pooled")
_SHORTEST_RUN = 2


@dataclass(frozen=True)
class Alignment:
    """Positions in each passage, one to one. If `pooled`, the two means are compared instead.

    `coverage` is the share of the shorter passage's tokens that found a partner.
    """

    first: Indices
    second: Indices
    coverage: float
    pooled: bool = False


def align(
    first: Sequence[int], second: Sequence[int], method: str, min_coverage: float
) -> Alignment:
    """`matched` pairs equal tokens, in order and in runs; below `min_coverage` it pools."""
    shorter = min(len(first), len(second))
    if method == "positional":
        return Alignment(np.arange(shorter), np.arange(shorter), coverage=1.0)
    coverage = 0.0
    if method == "matched":
        matches = [
            (run.a + step, run.b + step)
            for run in LCSseq.editops(first, second).as_matching_blocks()
            if run.size >= _SHORTEST_RUN
            for step in range(run.size)
        ]
        coverage = len(matches) / shorter
        if matches and coverage >= min_coverage:
            in_first, in_second = np.array(matches).T
            return Alignment(in_first, in_second, coverage)
    return Alignment(np.arange(len(first)), np.arange(len(second)), coverage, pooled=True)
