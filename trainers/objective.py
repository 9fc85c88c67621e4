"""A batch's loss terms, as sums that add up across batches and processes."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from aura_qa.core.errors import InputError
from aura_qa.models.loading import on_device
from aura_qa.trainers.batches import Comparisons, PairBatch
from aura_qa.trainers.loss import token_losses

# Each logged figure, and the count that its sum is divided by.
_FIGURES = {
    "answer_loss": "answer_tokens",
    "token_accuracy": "answer_tokens",
    "pair_loss": "pairs",
    "unrelated_pair_loss": "unrelated_pairs",
    "coverage": "pairs",
    "pooled_share": "pairs",
}
SUMS = (*_FIGURES, "answer_tokens", "pairs", "unrelated_pairs")


class Terms(NamedTuple):
    """Two differentiable sums, the likeliest tokens, and the detached `SUMS`."""

    answer_loss: Tensor
    pair_loss: Tensor
    predictions: Tensor
    sums: Tensor


@dataclass(frozen=True)
class Objective:
    """With a `pair_weight` of 0 the pair loss is still measured, but has no gradient."""

    basis: Tensor
    mean: Tensor
    pair_weight: float
    alpha: float
    beta: float

    def terms(self, batch: PairBatch, logits: Tensor, states: Sequence[Tensor] | Tensor) -> Terms:
        device = self.basis.device
        tokens = [token for reply in batch.replies for token in reply]
        labels = on_device(tokens, logits.device, torch.long)
        answer_loss = nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
        with nullcontext() if self.pair_weight else torch.no_grad():
            pair_loss = self._compare(states, batch.related)
        if (
            self.pair_weight
            and batch.related
            and logits.requires_grad
            and not pair_loss.requires_grad
        ):
            raise InputError(
                "The pair loss reaches no trainable weight; choose layers at or above the "
                "trainable ones, and do not checkpoint with use_reentrant=True."
            )
        with torch.no_grad():
            predictions = logits.argmax(-1)
            sums = {
                "answer_loss": answer_loss,
                "token_accuracy": (predictions == labels).sum(),
                "pair_loss": pair_loss,
                "unrelated_pair_loss": self._compare(states, batch.unrelated),
                "coverage": sum(match.coverage for match in batch.alignments),
                "pooled_share": sum(match.pooled for match in batch.alignments),
                "answer_tokens": len(labels),
                "pairs": len(batch.alignments),
                "unrelated_pairs": batch.unrelated.pairs if batch.unrelated else 0,
            }
            stacked = torch.stack([on_device(sums[name], device, torch.float32) for name in SUMS])
        return Terms(answer_loss.to(device), pair_loss, predictions, stacked)

    def _compare(self, states: Sequence[Tensor] | Tensor, pairs: Comparisons | None) -> Tensor:
        if pairs is None:
            return self.mean.new_zeros(())
        # A layer at a time stays in a CPU's cache; all at once makes the fewest GPU launches.
        step = 1 if self.mean.is_cpu else len(states)
        total = self.mean.new_zeros(())
        for start in range(0, len(states), step):
            layers = slice(start, start + step)
            first, second = pairs.first.means(states[layers]), pairs.second.means(states[layers])
            losses = token_losses(
                first,
                second,
                self.basis[layers],
                self.mean[layers],
                alpha=self.alpha,
                beta=self.beta,
            )
            total = total + (losses * on_device(pairs.weights, losses.device)).sum().to(
                total.device
            )
        return total * step / len(states)


def figures(sums: Tensor) -> dict[str, float]:
    """The means behind `SUMS`. A figure that nothing was counted for is left out."""
    total = dict(zip(SUMS, sums.tolist(), strict=True))
    means = {name: total[name] / total[count] for name, count in _FIGURES.items() if total[count]}
    if means.get("unrelated_pair_loss"):
        means["pair_ratio"] = means["pair_loss"] / means["unrelated_pair_loss"]
    return means
