"""Token-budget batches of tone pairs, the same on every run and any number of processes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aura_qa.core.hashing import seeded_random
from aura_qa.trainers.questions import Question


class Draw(NamedTuple):
    """A question's index, and the two tones it appears in (one, if it has no more)."""

    question: int
    tones: tuple[str, ...]


def draw_batches(
    questions: Sequence[Question],
    *,
    seed: int,
    epoch: int,
    max_tokens: int,
    max_questions: int,
    min_questions: int = 1,
) -> list[list[Draw]]:
    """Every question once, in a fresh order and tone pair. A pair is never split or cut."""
    random = seeded_random("batches", seed, epoch)
    batches: list[list[Draw]] = [[]]
    tokens = 0
    for index in random.sample(range(len(questions)), len(questions)):
        variants = questions[index].variants
        tones = tuple(random.sample(list(variants), min(2, len(variants))))
        cost = sum(len(variants[tone]) for tone in tones)
        over_budget = tokens + cost > max_tokens and len(batches[-1]) >= min_questions
        if over_budget or len(batches[-1]) == max_questions:
            batches.append([])
            tokens = 0
        batches[-1].append(Draw(index, tones))
        tokens += cost
    return batches


def share_of_rank(batches: list[list[Draw]], rank: int, world_size: int) -> list[list[Draw]]:
    """One process's batches. Empty ones even out the steps, so that no question counts twice."""
    return (batches + [[]] * (-len(batches) % world_size))[rank::world_size]


class PairSampler:
    """A process's batches for the epoch that `current_epoch` names.

    The Trainer needs one length for all epochs, but fresh pairs fill a varying number of batches.
    So the length is the most that any epoch needs, and other epochs halve their largest batches.
    """

    def __init__(
        self,
        draw_epoch: Callable[[int], list[list[Draw]]],
        current_epoch: Callable[[], int],
        *,
        epochs: int,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.draw_epoch, self.current_epoch = draw_epoch, current_epoch
        self.rank, self.world_size = rank, world_size
        self.batches = max(len(draw_epoch(epoch)) for epoch in range(epochs))

    def __len__(self) -> int:
        return math.ceil(self.batches / self.world_size)

    def __iter__(self) -> Iterator[list[Draw]]:
        batches = self.draw_epoch(self.current_epoch())
        while len(batches) < self.batches:
            index = max(range(len(batches)), key=lambda index: len(batches[index]))
            half = len(batches[index]) // 2
            batches[index : index + 1] = [batches[index][:half], batches[index][half:]]
        return iter(share_of_rank(batches, self.rank, self.world_size))
