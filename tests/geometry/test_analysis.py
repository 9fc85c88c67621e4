import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas import DataFrame
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from aura_qa.geometry import prediction
from aura_qa.geometry.analysis import analyse_correctness, analyse_emotions, distinct_features
from aura_qa.geometry.effects import cohens_d, compare_maps, difference_map
from aura_qa.geometry.prediction import GEOMETRY, predict_correctness, predict_emotion
from aura_qa.geometry.report import geometry_report
from aura_qa.geometry.score_terms import auc_terms, macro_f1_terms
from aura_qa.metrics.attention_features import FEATURES

VARYING = ["gini_mean", "row_entropy_mean", "curvature", "focus_to_mean"]
EMOTIONS = np.array(["anger", "joy", "sarcasm"])
CAUSAL = np.tri(32)


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    monkeypatch.setattr(prediction, "_TREES", 15)


def noise_rows(count=360, seed=0):
    """Measured rows, three to a group, in which nothing depends on anything."""
    random = np.random.default_rng(seed)
    rows = DataFrame(0.0, range(count), list(FEATURES))
    rows[VARYING] = random.normal(size=(count, len(VARYING)))
    rows.loc[::10, "focus_to_mean"] = np.nan
    start = random.integers(0, 40, count)
    return rows.assign(
        group=[f"g{row // 3}" for row in range(count)],
        context=[" ".join(random.choice(list("abcdefgh"), 6)) for _ in range(count)],
        question="?",
        tokens=random.integers(50, 90, count),
        answer_start=start,
        answer_stop=start + 2,
        emotion=random.choice(EMOTIONS, count),
        attention_map=list(random.uniform(0.5, 1, (count, 32, 32)) * CAUSAL),
    )


def coin(count=360, seed=1):
    return np.random.default_rng(seed).random(count) < 0.5


def reading(contains_low=0.4, copying=0.1):
    return {"copy_baseline": copying, "intervals": {"contains": [contains_low, 1]}, "skipped": {}}


def summary_of(correctness=None, emotion=None):
    metrics = {
        "correctness": correctness or {"skipped": ""},
        "emotion": emotion or {"skipped": ""},
        "variant_rows": 0,
        "measured": 1,
        "answer_coverage": 1.0,
        "not_measured": {},
        "reading": None,
    }
    return " ".join(geometry_report(metrics, "model").summary)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(4, 40))
def test_terms_average_to_scikit_learns_scores(seed, count):
    random = np.random.default_rng(seed)
    labels = np.append([0, 1, 2], random.integers(0, 3, count - 3))
    guesses = random.integers(0, 3, count)
    assert auc_terms(labels > 0, guesses).mean() == pytest.approx(
        roc_auc_score(labels > 0, guesses)
    )
    expected = f1_score(labels, guesses, average="macro")
    assert macro_f1_terms(labels, guesses).mean() == pytest.approx(expected)


@pytest.mark.parametrize("terms_of", [auc_terms, macro_f1_terms])
def test_terms_give_the_spread_of_their_score_over_samples(terms_of):
    random, samples = np.random.default_rng(0), []
    for _ in range(300):
        labels = random.random(300) < 0.3
        samples.append(terms_of(labels, labels ^ (random.random(300) < 0.25)))
    predicted = stats.sem(samples, axis=1).mean()
    assert predicted == pytest.approx(np.mean(samples, axis=1).std(), rel=0.12)


def test_a_planted_effect_on_correctness_is_found_and_shuffling_removes_it():
    rows, correct = noise_rows(), coin()
    rows["gini_mean"] -= 1.5 * correct
    found = predict_correctness(rows, VARYING, correct, each=True)
    score = found["scores"][GEOMETRY]
    assert score["low"] < stats.norm.cdf(1.5 / 2**0.5) < score["high"]
    assert found["above"] == list(found["leads"])
    name, best = next(iter(found["per_feature"].items()))
    assert (name, best["higher_when_correct"]) == ("gini_mean", False)
    null = predict_correctness(rows, VARYING, np.random.default_rng(2).permutation(correct))
    assert null["scores"][GEOMETRY]["low"] < 0.5 < null["scores"][GEOMETRY]["high"]
    assert null["scores"]["majority"]["mean"] == 0.5
    assert "majority" not in null["above"]


def test_single_feature_scores_are_those_of_a_fitted_regression():
    rows, correct = noise_rows(), coin()
    folds = prediction._Folds.of(rows, correct, 0)
    for name in VARYING:
        model, values = prediction._logistic(), rows[[name]].to_numpy()
        scores = cross_val_score(model, values, correct, cv=folds.splits, scoring="roc_auc")
        expected = np.average(scores, weights=[len(test) for _, test in folds.splits])
        assert prediction._single_feature(folds, values[:, 0])["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("baseline", "column"), [("length only", "tokens"), ("answer position", "answer_start")]
)
def test_a_feature_that_only_mirrors_a_baseline_is_not_above_it(baseline, column):
    rows = noise_rows()
    rows["gini_mean"] += rows[column] / 4
    found = predict_correctness(rows, VARYING, (rows[column] > rows[column].median()).to_numpy())
    assert "majority" in found["above"]
    assert baseline not in found["above"]


def test_a_planted_emotion_signature_is_found_and_shuffling_removes_it():
    rows = noise_rows()
    rows["curvature"] += 3 * (rows["emotion"] == "sarcasm")
    rows["gini_mean"] += 2 * (rows["emotion"] == "joy")
    found = analyse_emotions(rows)
    assert "That is above every baseline." in summary_of(emotion=found)
    assert next(iter(found["cohens_d"])) == "curvature"
    assert next(iter(found["cohens_d_without_sarcasm"])) == "gini_mean"
    assert found["cohens_d_without_sarcasm"]["gini_mean"] == pytest.approx(
        {"anger": -2, "joy": 2}, abs=0.4
    )
    rows["emotion"] = np.random.default_rng(2).permutation(rows["emotion"].to_numpy())
    null = analyse_emotions(rows)
    assert null["forest"]["scores"][GEOMETRY]["mean"] == pytest.approx(1 / 3, abs=0.07)
    assert "random guess" not in null["forest"]["above"]
    assert DataFrame(null["cohens_d"]).abs().max(axis=None) < 0.35


def test_the_forest_gains_nothing_from_recognising_a_passage():
    passages = noise_rows(60).assign(group=[f"g{row}" for row in range(60)])
    rows = passages.loc[passages.index.repeat(5)]
    found = predict_emotion(rows, VARYING, rows["emotion"].to_numpy(str))
    assert found["scores"][GEOMETRY]["mean"] < 0.5


def test_cohens_d_follows_from_students_t():
    rows = noise_rows()
    values, is_joy = rows["focus_to_mean"], rows["emotion"] == "joy"
    own, rest = values[is_joy].dropna(), values[~is_joy].dropna()
    expected = stats.ttest_ind(own, rest).statistic * (1 / len(own) + 1 / len(rest)) ** 0.5
    found = cohens_d(rows[VARYING], rows["emotion"].to_numpy(str))
    assert found["focus_to_mean"]["joy"] == pytest.approx(expected)


def test_difference_maps_are_z_scores_of_the_visible_cells():
    first, second = noise_rows(2)["attention_map"]
    found = difference_map(first, second)
    assert np.array_equal(np.isnan(found), CAUSAL == 0)
    assert found[0, 0] == 0
    np.testing.assert_allclose(found[9, :10], stats.zscore((first - second)[9, :10]))


def test_a_planted_map_pattern_repeats_between_halves_and_noise_does_not():
    rows = noise_rows()
    maps, emotions = np.stack(rows["attention_map"]), rows["emotion"].to_numpy(str)
    maps[emotions == "joy", 3:, 3] += 1
    found = compare_maps(maps, emotions, rows["group"].tolist())
    repeats = {entry["pair"]: entry["correlation"] for entry in found["replication"]}
    assert repeats["anger", "joy"] > 0.9
    assert abs(repeats["anger", "sarcasm"]) < 0.15
    planted = difference_map(found["mean"]["joy"], found["mean"]["anger"])
    assert set(np.nanargmax(planted[3:], axis=1)) == {3}


@pytest.mark.parametrize(
    ("exact_every", "asked", "copying", "chosen", "words"),
    [
        (1, "auto", 0.1, "exact_match", "above every baseline"),
        (12, "auto", 0.1, "contains", "above every baseline"),
        (12, "auto", 0.45, "contains", "No verdict is given"),
        (12, "exact_match", 0.1, "exact_match", "No verdict is given"),
    ],
)
def test_no_verdict_rests_on_a_score_at_its_floor(exact_every, asked, copying, chosen, words):
    rows, correct = noise_rows(), coin()
    rows["gini_mean"] += 2 * correct
    exact = correct & (correct.cumsum() % exact_every == 0)
    rows = rows.assign(exact_match=exact * 1.0, f1=0.0, contains=correct * 1.0)
    found = analyse_correctness(rows, reading(copying=copying), asked)
    assert found["score"] == chosen
    assert words in summary_of(found)


def test_too_few_groups_get_a_sentence_with_the_number_needed():
    rows = noise_rows(27).assign(exact_match=1.0, f1=1.0, contains=1.0)
    assert "needs 10 groups" in summary_of(analyse_correctness(rows, reading()))
    assert "each have 10 groups" in analyse_emotions(rows)["skipped"]
    assert "no row has one" in analyse_emotions(rows.drop(columns="emotion"))["skipped"]


def test_a_rare_emotion_is_left_out_by_name():
    rows = noise_rows(90)
    rows.loc[:3, "emotion"] = "awe"
    assert "under 10 groups: awe" in summary_of(emotion=analyse_emotions(rows))


def test_locality_counts_once_where_it_equals_the_centre_of_mass():
    rows = noise_rows(30)
    rows["locality_mean"] = rows["center_of_mass_distance_mean"] = rows["tokens"] / 3
    assert set(distinct_features(rows)) == {*VARYING, "center_of_mass_distance_mean"}
    rows["locality_mean"] += 1
    assert "locality_mean" in distinct_features(rows)
