"""From drawn tone pairs to one packed batch, with every index that the loss will need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aura_qa.models.packing import Pack
from aura_qa.models.prefix_tree import Indices
from aura_qa.trainers.alignment import Alignment, align
from aura_qa.trainers.bags import Bags
from aura_qa.trainers.questions import Example, Question
from aura_qa.trainers.sampler import Draw


class Comparisons:
    """Tokens to compare across pairs of passages. Each pair's `weights` sum to one."""

    def __init__(self, pairs: Sequence[tuple[Indices, Indices, bool]]) -> None:
        first, second, pooled = zip(*pairs, strict=True)
        self.pairs = len(pairs)
        self.first, self.second = Bags(first, pooled), Bags(second, pooled)
        sizes = [1 if pool else len(tokens) for tokens, _, pool in pairs]
        self.weights: Tensor = torch.tensor([1 / size for size in sizes for _ in range(size)])


@dataclass(frozen=True)
class PairBatch:
    """The logits at the tokens `predictors` should give `replies`, joined.

    `related` compares the two tones of each question. `unrelated` is the control: the same first
    tokens, against another passage of the batch.
    """

    pack: Pack
    replies: list[list[int]]
    predictors: Indices
    alignments: list[Alignment]
    related: Comparisons | None
    unrelated: Comparisons | None


@dataclass(frozen=True)
class PairCollator:
    """With `plain`, each question appears once, on its original passage."""

    questions: Sequence[Question]
    plain: bool
    alignment: str
    min_coverage: float
    as_tree: bool
    fixed: bool = False

    def __call__(self, draws: Sequence[Draw]) -> dict[str, Any]:
        examples: list[Example] = []
        pairs: list[tuple[int, str]] = []
        for index, tones in draws:
            question = self.questions[index]
            if not self.plain and len(tones) == 2:
                pairs.append((len(examples), question.group))
            examples += (
                [question.plain] if self.plain else map(question.variants.__getitem__, tones)
            )
        # A reply's last token predicts nothing. An empty batch still runs, to keep ranks in step.
        sequences = [[*one.prompt.ids.tolist(), *one.reply[:-1]] for one in examples] or [[0]]
        pack = Pack(sequences, as_tree=self.as_tree, fixed=self.fixed)
        paths = list(zip(examples, pack.paths, strict=False))
        contexts = [path[one.prompt.context] for one, path in paths]
        tokens = pack.tokens.ravel()

        alignments, related, unrelated = [], [], []
        for number, (start, group) in enumerate(pairs):
            first, second = contexts[start : start + 2]
            match = align(
                tokens[first].tolist(), tokens[second].tolist(), self.alignment, self.min_coverage
            )
            alignments.append(match)
            related.append((first[match.first], second[match.second], match.pooled))
            others = (at for at, its in pairs[number:] + pairs[:number] if its != group)
            if (other := next(others, None)) is not None:
                stranger = contexts[other + 1]
                stranger = stranger if match.pooled else stranger[match.second % len(stranger)]
                unrelated.append((first[match.first], stranger, match.pooled))

        predictors = [node for one, path in paths for node in path[-len(one.reply) :]]
        batch = PairBatch(
            pack,
            [one.reply for one in examples],
            np.array(predictors, dtype=np.int64),
            alignments,
            Comparisons(related) if related else None,
            Comparisons(unrelated) if unrelated else None,
        )
        # The Trainer counts tokens and operations from `input_ids`.
        return {"input_ids": torch.as_tensor(pack.tokens), "batch": batch}
