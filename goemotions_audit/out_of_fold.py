"""A judge that learns the labels from the user's own rows, and judges each row from the others."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression, SGDClassifier

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.core.journal import map_batches
from aura_qa.models.judges import Judgement, RowJudge, Verdict
from aura_qa.models.loading import model_revision
from aura_qa.trainers.classifier import ClassifierConfig, ClassifierTrainer
from aura_qa.trainers.classifier_encoder import FrozenEncoder
from aura_qa.trainers.classifier_targets import assign_folds, label_matrix

Floats = NDArray[np.floating[Any]]

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LEAST_ROWS = 200
LEAST_ROWS_A_LABEL = 20
_RARE_LABEL_ROWS = 5
_BATCH_SIZE = 64
_STEPS = 100
_LEAST_EPOCHS, _MOST_EPOCHS = 2, 8
_DOUBT = 0.4
_HASHED_FEATURES = 2**17


def has_enough_rows(labels: Sequence[Sequence[str]]) -> bool:
    """Whether classifiers can learn this label set from this many rows."""
    count = len({label for row in labels for label in row})
    return count > 1 and len(labels) >= max(LEAST_ROWS, LEAST_ROWS_A_LABEL * count)


@dataclass(frozen=True, kw_only=True)
class OutOfFoldJudge:
    """Blends three classifiers: an encoder's top layer, key words and character n-grams.

    With a `journal` folder, a second `prepare` continues an interrupted one.
    """

    model: str = ENCODER
    folds: int = 5
    seed: int = 0
    journal: Path | None = None

    @property
    def name(self) -> str:
        return "out-of-fold"

    @property
    def identity(self) -> Mapping[str, Any]:
        model = {"model": self.model, "revision": model_revision(self.model)}
        return {"judge": self.name, **model, "folds": self.folds, "seed": self.seed}

    def prepare(
        self, texts: Sequence[str], labels: Sequence[Sequence[str]], label_set: Sequence[str]
    ) -> RowJudge:
        if len(label_set) < 2:
            raise InputError("Classifiers need two or more labels; name another judge.")
        targets = label_matrix(labels, label_set)
        shares = blend(self._member_logits(texts, targets, label_set), targets)
        support = label_support(shares, targets)
        columns = {label: column for column, label in enumerate(label_set)}
        counts = targets.sum(0)

        def judgement(row: int) -> Judgement:
            found = {label: float(support[row, columns[label]]) for label in labels[row]}
            verdicts = {label: _verdict(found[label], counts[columns[label]]) for label in found}
            return Judgement(found, verdicts, label_set[shares[row].argmax()])

        def judge_rows(rows: Sequence[int], /, *, suggest: bool = False) -> list[Judgement]:
            return [*map(judgement, rows)]

        return judge_rows

    def _member_logits(
        self, texts: Sequence[str], targets: Floats, label_set: Sequence[str]
    ) -> Floats:
        """`(rows, labels, members)`, each row's from classifiers that never saw its text."""
        fold_of = assign_folds(texts, self.folds, self.seed)
        journal = self.journal and self.journal / digest(
            self.identity, list(texts), label_set, np.argwhere(targets).tolist()
        )
        encoder = FrozenEncoder.load(self.model)
        states = encoder.encode(texts, cache=journal)
        words, characters = _text_features(texts)

        def predict(held_out: Sequence[int]) -> list[Any]:
            rest = np.setdiff1d(np.arange(len(texts)), held_out)
            known = targets[rest]
            trainer = ClassifierTrainer(
                encoder,
                label_set,
                [states[row] for row in rest],
                _shares(known),
                self._config(rest),
            )
            trainer.train()
            seed = self.seed % 2**32
            sparse = LogisticRegression(
                alpha=2, l1_ratio=1, solver="liblinear", tol=1e-2, random_state=seed
            )
            dense = SGDClassifier(
                "log_loss", alpha=0.25 / len(rest), max_iter=5, tol=None, random_state=seed
            )
            members = (
                trainer.predict([states[row] for row in held_out]),
                _linear_logits(sparse, words[rest], known, words[held_out]),
                _linear_logits(dense, characters[rest], known, characters[held_out]),
            )
            return list(np.stack(members, -1).tolist())

        batches = [np.flatnonzero(fold_of == fold).tolist() for fold in range(self.folds)]
        logits = map_batches(predict, batches, description="Judging out of fold", journal=journal)
        return np.array(logits)[np.argsort(np.concatenate(batches))]

    def _config(self, rows: NDArray[Any]) -> ClassifierConfig:
        # Short, because a longer run starts to learn the wrong labels too.
        epochs = math.ceil(_STEPS * _BATCH_SIZE / len(rows))
        return ClassifierConfig(
            epochs=min(max(epochs, _LEAST_EPOCHS), _MOST_EPOCHS),
            batch_size=_BATCH_SIZE,
            learning_rate=1e-3,
            head_learning_rate=3e-3,
            decay_rate=True,
            loss="softmax",
            seed=self.seed,
        )


def blend(logits: Floats, targets: Floats) -> Floats:
    """The softmax of a weighted sum of the members' logits and the labels' log frequencies.

    The few weights are those that best predict the given labels, so a useless member drops out.
    """
    wanted = _shares(targets)
    frequencies = np.broadcast_to(np.log(_frequencies(targets)), targets.shape)
    features = np.concatenate([logits, frequencies[..., None]], -1)

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(features @ weights, 1)
        gradient = np.einsum("rl,rlm->m", np.exp(logs) - wanted, features)
        # The penalty keeps the weights finite when the members make no mistake.
        return weights @ weights / 2 - (wanted * logs).sum(), weights + gradient

    weights = optimize.minimize(loss, np.zeros(features.shape[-1]), jac=True).x
    shares: Floats = special.softmax(features @ weights, 1)
    return shares


def label_support(shares: Floats, targets: Floats) -> Floats:
    """p / (p + doubt * q): a label's probability p against its chance q of being a slip.

    Slips fall evenly on the labels in some data and follow their frequencies in other data. q goes
    with the root of the frequency, which lies between the two.
    """
    slips = np.sqrt(_frequencies(targets))
    # A row's labels divide one softmax between them.
    chances = np.minimum(shares * targets.sum(1, keepdims=True), 1)
    support: Floats = chances / (chances + _DOUBT * slips / slips.sum())
    return support


def _verdict(support: float, rows_with_label: float) -> Verdict:
    if support >= 0.5:
        return "yes"
    return "no" if rows_with_label >= _RARE_LABEL_ROWS else "unknown"


def _shares(targets: Floats) -> Floats:
    shares: Floats = targets / np.maximum(targets.sum(1, keepdims=True), 1)
    return shares


def _frequencies(targets: Floats) -> Floats:
    frequencies: Floats = (targets.sum(0) + 0.5) / (len(targets) + 1)
    return frequencies


def _text_features(texts: Sequence[str]) -> tuple[Any, Any]:
    """Which words and marks each text has, and the tf-idf of its character n-grams."""
    hashed = {"n_features": _HASHED_FEATURES, "alternate_sign": False, "norm": None}
    words = HashingVectorizer(token_pattern=r"\w+|[^\w\s]", binary=True, **hashed).transform(texts)
    grams = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **hashed).transform(texts)
    return words[:, np.unique(words.indices)], TfidfTransformer(sublinear_tf=True).fit_transform(
        grams
    )


def _linear_logits(model: Any, features: Any, targets: Floats, held_out: Any) -> Floats:
    """One classifier per label. A label that all rows or no row has keeps its frequency."""
    logits: Floats = np.tile(special.logit(_frequencies(targets)), (held_out.shape[0], 1))
    with warnings.catch_warnings():
        # Its successor, newton-cd, is several times slower.
        warnings.filterwarnings("ignore", "The solver 'liblinear' was deprecated")
        for column in np.flatnonzero(np.ptp(targets, axis=0)):
            logits[:, column] = model.fit(features, targets[:, column]).decision_function(held_out)
    return logits
