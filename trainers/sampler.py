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
    short_limit: float = math.inf,
) -> list[list[Draw]]:
    """Every question once, in a fresh order and tone pair. A pair is never split or cut.

    Questions that read more than `short_limit` positions are batched apart from the rest.
    """
    random = seeded_random("batches", seed, epoch)
    batches: list[list[Draw]] = []
    filling: dict[tuple[bool, bool], tuple[list[Draw], int]] = {}
    for index in random.sample(range(len(questions)), len(questions)):
        question = questions[index]
        tones = tuple(random.sample(list(question.variants), min(2, len(question.variants))))
        lengths = [len(question.variants[tone]) for tone in tones]
        # A reply's last token is not read.
        kind = (max(lengths) - 1 > short_limit, len(question.plain) - 1 > short_limit)
        batch, tokens = filling.get(kind, ([], 0))
        over_budget = tokens + sum(lengths) > max_tokens and len(batch) >= min_questions
        if not batch or over_budget or len(batch) == max_questions:
            batch, tokens = [], 0
            batches.append(batch)
        batch.append(Draw(index, tones))
        filling[kind] = batch, tokens + sum(lengths)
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
