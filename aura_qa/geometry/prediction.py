"""Whether attention features predict correctness or emotion better than simpler inputs do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas import DataFrame
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm.auto import tqdm

from aura_qa.core.statistics import Estimate, grouped_mean
from aura_qa.geometry.score_terms import Array, auc_terms, macro_f1_terms

FOLDS = 5
GEOMETRY = "attention geometry"

_TREES = 200


@dataclass(frozen=True)
class _Folds:
    """Stratified and grouped, because with plain folds a model recognises passages."""

    labels: Array
    groups: list[str]
    seed: int
    splits: list[tuple[Array, Array]]

    @classmethod
    def of(cls, rows: DataFrame, labels: Array, seed: int) -> _Folds:
        groups = rows["group"].tolist()
        splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed % 2**32)
        return cls(labels, groups, seed, list(splitter.split(labels, labels, groups)))

    def predict(self, models: Mapping[str, tuple[Any, Any]], method: str) -> dict[str, Array]:
        """Each model's out-of-fold predictions from its own inputs."""
        return {
            name: cross_val_predict(model, inputs, self.labels, cv=self.splits, method=method)
            for name, (model, inputs) in tqdm(
                models.items(), "Cross-validating", unit="model", leave=False, delay=1
            )
        }

    def auc_terms(self, scores: Array) -> Array:
        """Ranked within each fold, since models fitted on other rows do not share a scale."""
        terms = np.full(len(scores), np.nan)
        for _, test in self.splits:
            if len(set(self.labels[test])) == 2:
                terms[test] = auc_terms(self.labels[test], scores[test])
        return terms

    def estimate(self, terms: Array, least: float = 0.0) -> Estimate:
        kept = np.flatnonzero(~np.isnan(terms))
        found = grouped_mean(terms[kept], [self.groups[row] for row in kept], seed=self.seed)
        low, high = np.clip(np.array([found["low"], found["high"]], float), least, 1).tolist()
        return Estimate(mean=found["mean"], low=low, high=high)

    def compare(self, terms: Mapping[str, Array]) -> dict[str, Any]:
        """Each model's score, geometry's lead over each baseline, and the ones that it beats."""
        baselines = [name for name in terms if name != GEOMETRY]
        leads = {name: self.estimate(terms[GEOMETRY] - terms[name], -1) for name in baselines}
        return {
            "rows": len(self.groups),
            "groups": len(set(self.groups)),
            "scores": {name: self.estimate(values) for name, values in terms.items()},
            "leads": leads,
            "above": [name for name, lead in leads.items() if (lead["low"] or 0) > 0],
        }


def predict_correctness(
    rows: DataFrame, features: list[str], correct: Array, *, seed: int = 0, each: bool = False
) -> dict[str, Any]:
    """ROC-AUC of a logistic regression on all `features` and, with `each`, on one at a time."""
    folds = _Folds.of(rows, correct, seed)
    length = np.log(rows[["tokens"]].to_numpy(float))
    models = {
        GEOMETRY: (_logistic(), rows[features].to_numpy(float)),
        "majority": (DummyClassifier(), length),
        "length only": (_logistic(), length),
        "bag of words": _bag_of_words(rows),
        # The focus features are told where the answer is, which alone says much about success.
        "answer position": (_logistic(), _answer_position(rows)),
    }
    predicted = folds.predict(models, "predict_proba")
    terms = {name: folds.auc_terms(scores[:, 1]) for name, scores in predicted.items()}
    result = folds.compare(terms)
    result["fold_std"] = np.nanstd([terms[GEOMETRY][test].mean() for _, test in folds.splits])
    if each:
        found = {name: _single_feature(folds, rows[name].to_numpy(float)) for name in features}
        result["per_feature"] = dict(sorted(found.items(), key=lambda item: -item[1]["mean"]))
    return result


def predict_emotion(
    rows: DataFrame, features: list[str], emotions: Array, *, seed: int = 0
) -> dict[str, Any]:
    """Macro-F1 and accuracy of a random forest on `features`."""
    folds, state = _Folds.of(rows, emotions, seed), seed % 2**32
    forest = RandomForestClassifier(_TREES, class_weight="balanced", random_state=state, n_jobs=-1)
    length = rows[["tokens"]].to_numpy(float)
    models = {
        GEOMETRY: (make_pipeline(_imputer(), forest), rows[features].to_numpy(float)),
        "majority": (DummyClassifier(), length),
        "length only": (forest, length),
        "bag of words": _bag_of_words(rows),
    }
    predicted = folds.predict(models, "predict")
    # On macro-F1, any guess that varies beats the majority. A seeded model would repeat its
    # guesses in every fold.
    predicted["random guess"] = np.random.default_rng(state).permutation(emotions)
    result = folds.compare({name: macro_f1_terms(emotions, x) for name, x in predicted.items()})
    result["accuracy"] = {name: np.mean(x == emotions) for name, x in predicted.items()}
    return result


def _single_feature(folds: _Folds, values: Array) -> dict[str, Any]:
    """A one-feature regression ranks rows by the feature, so only its slope's sign is fitted."""
    scores = np.empty(len(values))
    for train, test in folds.splits:
        filled = _imputer().fit(values[train, None]).transform(values[:, None])[:, 0]
        scores[test] = filled[test] * _slope_sign(filled[train], folds.labels[train])
    known = ~np.isnan(values)
    is_higher = _slope_sign(values[known], folds.labels[known]) > 0
    return {**folds.estimate(folds.auc_terms(scores)), "higher_when_correct": is_higher}


def _slope_sign(values: Array, correct: Array) -> float:
    return float(np.sign((values - values.mean()) @ correct))


def _imputer() -> Any:
    return SimpleImputer(strategy="median", keep_empty_features=True)


def _logistic() -> Any:
    return make_pipeline(_imputer(), StandardScaler(), LogisticRegression(max_iter=2000))


def _bag_of_words(rows: DataFrame) -> tuple[Any, list[str]]:
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
    model = LogisticRegression(class_weight="balanced", max_iter=2000)
    return make_pipeline(words, model), (rows["context"] + "\n" + rows["question"]).tolist()


def _answer_position(rows: DataFrame) -> Array:
    tokens, start, stop = rows[["tokens", "answer_start", "answer_stop"]].to_numpy(float).T
    sizes = np.log1p([tokens, start, stop - start])
    return np.column_stack([np.isnan(start), start / tokens, *sizes])
