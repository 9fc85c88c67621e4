"""How well predicted emotions match a test set, and a bag-of-words baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from aura_qa.core.emotions import EMOTIONS
from aura_qa.labelling.corpora import Corpora, Example
from aura_qa.labelling.label_map import NOT_SARCASM, SARCASM
from aura_qa.labelling.member_training import class_weights

_STRENGTHS = (0.1, 0.3, 1.0)


def class_scores(
    examples: Sequence[Example], predicted: Sequence[str], *, with_sarcasm: bool = True
) -> dict[str, Any]:
    """F1 and recall for each emotion that the rows have, their macro-F1, and accuracy.

    A row that is only known not to be sarcastic has no emotion, so it takes no part in those. It
    does in `sarcasm_f1`, which is on the rows of the sarcasm sources alone.
    """
    decided = [
        (one.label == SARCASM, guess == SARCASM)
        for one, guess in zip(examples, predicted, strict=True)
        if with_sarcasm and one.label in (SARCASM, NOT_SARCASM)
    ]
    ignored = (NOT_SARCASM,) if with_sarcasm else (SARCASM, NOT_SARCASM)
    pairs = [
        (one.label, guess)
        for one, guess in zip(examples, predicted, strict=True)
        if one.label not in ignored
    ]
    gold, guesses = [label for label, _ in pairs], [guess for _, guess in pairs]
    if not (labels := [name for name in EMOTIONS if name in gold]):
        return {"f1": {}, "recall": {}, "macro_f1": None, "accuracy": None, "sarcasm_f1": None}
    _, recall, f1, _ = precision_recall_fscore_support(
        gold, guesses, labels=labels, average=None, zero_division=0
    )
    return {
        "f1": dict(zip(labels, f1.tolist(), strict=True)),
        "recall": dict(zip(labels, recall.tolist(), strict=True)),
        "macro_f1": float(f1.mean()),
        "accuracy": float(np.mean(np.equal(gold, guesses))),
        "sarcasm_f1": f1_score(*zip(*decided, strict=True), zero_division=0) if decided else None,
    }


def calibration_error(
    examples: Sequence[Example], predicted: Sequence[str], confidences: Sequence[float]
) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    rows = [row for row, one in enumerate(examples) if one.label != NOT_SARCASM]
    stated = np.asarray(confidences)[rows]
    gaps = stated - [examples[row].label == predicted[row] for row in rows]
    return float(abs(np.bincount((stated * 10).astype(int).clip(max=9), gaps)).sum() / len(rows))


def tfidf_predictions(corpora: Corpora) -> list[str]:
    """The test labels from a linear model on words and word pairs, tuned on validation rows."""
    train, validation = (
        [one for one in corpora.splits[name] if one.label != NOT_SARCASM]
        for name in ("train", "validation")
    )
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
    features, labels = words.fit_transform(x.text for x in train), [x.label for x in train]
    names, counts = np.unique(labels, return_counts=True)
    weights = dict(zip(names, class_weights(counts.tolist()), strict=True))
    models = [
        make_pipeline(
            words, LinearSVC(C=c, class_weight=weights, random_state=0).fit(features, labels)
        )
        for c in _STRENGTHS
    ]
    texts, gold = [one.text for one in validation], [one.label for one in validation]
    best = max(models, key=lambda model: f1_score(gold, model.predict(texts), average="macro"))
    return list(map(str, best.predict([one.text for one in corpora.splits["test"]])))
