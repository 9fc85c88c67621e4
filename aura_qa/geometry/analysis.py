"""The analyses of measured rows, and what is said instead when the rows cannot carry one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pandas import DataFrame, Series

from aura_qa.core.emotions import ORIGINAL
from aura_qa.geometry.effects import cohens_d, compare_maps
from aura_qa.geometry.prediction import FOLDS, predict_correctness, predict_emotion
from aura_qa.metrics.answers import SCORES
from aura_qa.metrics.attention_features import FEATURES
from aura_qa.reading.floors import CORRECT_FROM, floor_reason

LEAST_GROUPS = 2 * FOLDS

_NO_VARIATION = "Every row has the same features, so they can predict nothing."


def distinct_features(rows: DataFrame) -> list[str]:
    """The features that vary, without `locality` where a causal mask makes it a duplicate."""

    def is_duplicate(name: str) -> bool:
        twin = name.replace("locality", "center_of_mass_distance")
        return twin != name and np.allclose(rows[name], rows[twin], rtol=1e-4, atol=1e-4)

    return [name for name in FEATURES if rows[name].nunique() > 1 and not is_duplicate(name)]


def emotion_labels(rows: DataFrame) -> Series:
    """A variant's tone, or else the row's own emotion. Missing where it has neither."""
    given = rows.reindex(columns=["tone", "emotion"]).astype(object)
    return given["tone"].where(given["tone"] != ORIGINAL).fillna(given["emotion"])


def analyse_correctness(
    rows: DataFrame, reading: Mapping[str, Any], score: str = "auto", seed: int = 0
) -> dict[str, Any]:
    """Predict each of the three scores from attention. `reading` is `evaluate_qa`'s metrics.

    The verdict rests on `score`. `auto` is exact match or, if that is at its floor, `contains`.
    """
    rows = rows.dropna(subset=list(SCORES))
    correct = {name: rows[name].to_numpy(float) >= CORRECT_FROM for name in SCORES}
    floors = {name: floor_reason(name, correct[name].mean(), reading) for name in SCORES}
    chosen = score if score != "auto" else "contains" if floors["exact_match"] else "exact_match"
    features = distinct_features(rows)
    per_score = {}
    for name, labels in correct.items():
        right, wrong = (rows["group"][kind].nunique() for kind in (labels, ~labels))
        found: dict[str, Any] = {"share_correct": labels.mean(), "floor": floors[name]}
        if min(right, wrong) < LEAST_GROUPS:
            found["skipped"] = (
                f"Predicting correctness needs {LEAST_GROUPS} groups (passages) with a right "
                f"answer and {LEAST_GROUPS} with a wrong one; by {name} there are {right:,} and "
                f"{wrong:,}."
            )
        elif not features:
            found["skipped"] = _NO_VARIATION
        else:
            found |= predict_correctness(rows, features, labels, seed=seed, each=name == chosen)
        per_score[name] = found
    return {"score": chosen, "per_score": per_score}


def analyse_emotions(rows: DataFrame, seed: int = 0) -> dict[str, Any]:
    """The forest, the effect sizes and the difference maps, for emotions with enough groups."""
    labels = emotion_labels(rows)
    groups = rows["group"].groupby(labels).nunique()
    enough = groups[groups >= LEAST_GROUPS]
    rows, emotions = rows[labels.isin(enough.index)], labels[labels.isin(enough.index)]
    features = distinct_features(rows)
    if len(enough) < 2:
        largest = " and ".join(f"{x} has {count:,}" for x, count in groups.nlargest(2).items())
        return {
            "skipped": f"Comparing emotions needs two that each have {LEAST_GROUPS} groups "
            f"(passages); {largest or 'no row has one'}."
        }
    if not features:
        return {"skipped": _NO_VARIATION}
    names = emotions.to_numpy(str)
    values, plain = rows[[*features, "tokens"]].astype(float), names != "sarcasm"
    result = {
        "counts": emotions.value_counts().sort_index().to_dict(),
        "left_out": groups.drop(enough.index).to_dict(),
        "unlabelled": labels.isna().sum(),
        "forest": predict_emotion(rows, features, names, seed=seed),
        "cohens_d": cohens_d(values, names),
    }
    if not plain.all() and len(enough) > 2:
        result["cohens_d_without_sarcasm"] = cohens_d(values[plain], names[plain])
    maps = np.stack([np.stack(cells) for cells in rows["attention_map"]])
    return result | {"maps": compare_maps(maps, names, rows["group"].tolist(), seed)}
