"""Training one member: class weights, sarcasm resampling and calibration."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special, stats
from torch import Tensor

from aura_qa.core.emotions import EMOTIONS
from aura_qa.labelling.corpora import Corpora, Example
from aura_qa.labelling.label_map import NOT_SARCASM, SARCASM
from aura_qa.labelling.recipe import ClassifierRecipe
from aura_qa.trainers.classifier import ClassifierConfig, ClassifierTrainer, any_label_loss
from aura_qa.trainers.classifier_encoder import FrozenEncoder
from aura_qa.trainers.classifier_layers import output_layer
from aura_qa.trainers.classifier_targets import label_matrix

# What the easy, the medium and the hard third each give to the sarcastic rows that are kept.
_ENTROPY_SHARES = (0.1, 0.2, 0.7)
_TEMPERATURES = (0.1, 10.0)


def train_member(
    encoder: FrozenEncoder,
    states: Mapping[str, Tensor],
    corpora: Corpora,
    recipe: ClassifierRecipe,
    *,
    with_sarcasm: bool,
    seed: int,
) -> ClassifierTrainer:
    """`states` has each text's frozen states. The member knows only emotions that it has seen."""
    counts = Counter(one.label for one in corpora.splits["train"])
    labels = [name for name in EMOTIONS if counts[name] and (with_sarcasm or name != SARCASM)]
    known = {*labels, NOT_SARCASM} if SARCASM in labels else set(labels)
    train, validation = (
        [one for one in corpora.splits[name] if one.label in known]
        for name in ("train", "validation")
    )
    config = ClassifierConfig(
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
        head_learning_rate=recipe.head_learning_rate,
        decay_rate=True,
        loss="any",
        group_by_length=True,
        seed=seed,
    )
    inputs = [states[one.text] for one in train]
    weights = class_weights([counts[name] for name in labels])
    trainer = ClassifierTrainer(
        encoder, labels, inputs, _targets(train, labels), config, label_weights=weights
    )
    trainer.train_epoch()
    is_sarcastic = np.array([one.label == SARCASM for one in train])
    rows = np.arange(len(train))
    if recipe.sarcasm_share < 1 and is_sarcastic.any():
        logits = trainer.predict([inputs[row] for row in rows[is_sarcastic]])
        entropies = stats.entropy(special.softmax(logits, axis=1), axis=1)
        kept = resample_by_entropy(entropies, recipe.sarcasm_share, seed)
        rows = np.concatenate([rows[~is_sarcastic], rows[is_sarcastic][kept]])
    for _ in range(recipe.epochs - 1):
        trainer.train_epoch(rows.tolist())
    logits = trainer.predict([states[one.text] for one in validation])
    temperature = fitted_temperature(logits, _targets(validation, labels))
    with torch.no_grad():
        # In the weights, so that stock calls get calibrated probabilities too.
        for weight in output_layer(trainer.top)[1].parameters():
            weight.div_(temperature)
    return trainer


def class_weights(counts: Sequence[int]) -> NDArray[np.float64]:
    """The square root of each class's inverse frequency, scaled to a mean of one over rows."""
    weights = np.asarray(counts, float) ** -0.5
    return np.asarray(weights / np.average(weights, weights=counts))


def resample_by_entropy(entropies: NDArray[np.float32], share: float, seed: int) -> list[int]:
    """`share` of the rows, mostly from the top third by entropy. A third gives at most itself."""
    random = np.random.default_rng(seed % 2**32)
    thirds = np.array_split(np.argsort(entropies), len(_ENTROPY_SHARES))
    kept: list[int] = []
    for third, part in zip(thirds, _ENTROPY_SHARES, strict=True):
        kept += random.permutation(third)[: round(share * part * len(entropies))].tolist()
    return kept


def fitted_temperature(logits: NDArray[np.float32], targets: NDArray[np.float32]) -> float:
    def loss(temperature: float) -> float:
        return float(
            any_label_loss(torch.tensor(logits) / temperature, torch.tensor(targets)).mean()
        )

    return float(optimize.minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)


def _targets(examples: Sequence[Example], labels: Sequence[str]) -> NDArray[np.float32]:
    """A row that is only known not to be sarcastic allows every other emotion."""
    others = [name for name in labels if name != SARCASM]
    allowed = [others if one.label == NOT_SARCASM else [one.label] for one in examples]
    return label_matrix(allowed, labels)
