from pathlib import Path

import evaluate
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from aura_qa import InputError, load_metric
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.metrics import label_mapped_f1
from aura_qa.metrics.label_maps import LABEL_MAPS, resolve_label_map
from aura_qa.metrics.mapped_scores import mapped_f1


def scores(**given_scores):
    return [given_scores.get(label, 0.0) for label in GOEMOTIONS_LABELS]


@given(st.sampled_from(sorted(LABEL_MAPS)), st.integers(1, 40), st.integers(0, 999))
def test_equals_sklearn_on_the_best_mapped_label(name, rows, seed):
    random = np.random.default_rng(seed)
    sources = resolve_label_map(name, GOEMOTIONS_LABELS)
    target_of = {source: target for target in sources for source in sources[target]}
    logits = random.normal(size=(rows, 28))
    references = random.choice(list(sources), rows).tolist()
    best = (max(target_of, key=lambda s: row[GOEMOTIONS_LABELS.index(s)]) for row in logits)
    predictions = [target_of[source] for source in best]
    found = mapped_f1(logits, references, name)
    for kind in ("macro", "micro"):
        assert found[f"{kind}_f1"] == pytest.approx(f1_score(references, predictions, average=kind))


@pytest.mark.parametrize(
    ("label_map", "row", "target"),
    [
        ("isear", scores(admiration=0.9, remorse=0.2), "guilt"),
        ("isear", scores(embarrassment=0.1), "shame"),
        ("dailydialog", scores(joy=0.1), "happiness"),
        ("emocontext", scores(annoyance=0.6, anger=0.5), "others"),
        ("emocontext", scores(annoyance=0.4, neutral=0.4, anger=0.5), "angry"),
        ("sentiment", scores(curiosity=0.3, joy=0.2, love=0.2), "neutral"),
        ("sst", scores(neutral=0.9, relief=0.1), "positive"),
    ],
)
def test_built_in_maps(label_map, row, target):
    assert mapped_f1([row], [target], label_map)["per_label"] == {target: 1.0}


def test_the_sentiment_map_takes_each_label_once():
    sources = resolve_label_map("sentiment", GOEMOTIONS_LABELS).values()
    assert sorted(name for names in sources for name in names) == sorted(GOEMOTIONS_LABELS)


@pytest.mark.parametrize("references", [["up", "down", "down"], [["up"], ["down"], ["down"]]])
def test_the_metric_takes_a_users_labels_and_map(references):
    found = load_metric("label_mapped_f1").compute(
        predictions=np.array([[3, 1, 2], [0, 1, 2], [1, 2, 0]]),
        references=references,
        label_map={"up": ["a", "b"], "down": "c"},
        source_labels=["a", "b", "c"],
    )
    assert found.pop("per_label") == pytest.approx({"up": 2 / 3, "down": 2 / 3})
    assert found == pytest.approx({"macro_f1": 2 / 3, "micro_f1": 2 / 3})


def test_it_loads_as_an_evaluate_module():
    metric = evaluate.load(str(Path(label_mapped_f1.__file__).parent), keep_in_memory=True)
    right = {"predictions": [scores(joy=1), scores(anger=1)], "references": ["joy", "anger"]}
    metric.add_batch(**right)
    assert metric.compute(label_map="tweeteval_emotion")["macro_f1"] == 1
    metric.add_batch(**right)
    last = {"predictions": np.array([scores(joy=1)]), "references": ["anger"]}
    assert metric.compute(**last, label_map="tweeteval_emotion")["micro_f1"] == 2 / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"references": ["boredom"]}, "'boredom' is outside the label map"),
        ({"references": [["joy", "fear"]]}, "Reference 0 has 2 labels"),
        ({"label_map": "iser"}, "use one of dailydialog, isear"),
        ({"label_map": {"joy": ["glee"]}}, "'joy' needs 'glee'"),
        ({"label_map": {"joy": []}}, "'joy' has no source"),
        ({"predictions": [[0.1, 0.9]]}, "Expected 28 scores"),
        ({"predictions": [scores(joy=float("nan"))]}, "Prediction 0"),
    ],
)
@pytest.mark.parametrize("form", [list, np.array])
def test_mistakes_are_named(change, message, form):
    inputs = {
        "predictions": [scores(joy=1.0)],
        "references": ["joy"],
        "label_map": "isear",
    } | change
    inputs["predictions"] = form(inputs["predictions"])
    with pytest.raises(InputError, match=message):
        load_metric("label_mapped_f1").compute(**inputs)


def test_a_data_frames_column_of_score_lists_is_scored():
    column = pd.Series([scores(joy=1), scores(anger=1)]).to_numpy()
    metric = load_metric("label_mapped_f1")
    found = metric.compute(predictions=column, references=["joy", "joy"], label_map="isear")
    assert found["micro_f1"] == 0.5
