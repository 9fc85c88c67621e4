import json

import numpy as np
import pytest
from datasets import Dataset

from aura_qa import InputError
from aura_qa.trainers import classifier_encoder
from aura_qa.trainers.classifier import ClassifierTrainer
from goemotions_audit import evaluate_transfer
from goemotions_audit.cli.main import main
from goemotions_audit.transfer import compare_sets
from goemotions_audit.transfer_sets import PAPER_SETS, load_transfer_sets
from tests.classifier.encoders import cued_rows


def labelled(texts, labels):
    ids = [*map(str, range(len(texts)))]
    return Dataset.from_dict({"id": ids, "text": texts, "labels": [[one] for one in labels]})


TEXTS, GOLD = cued_rows(192)
# Without its first word, a text says nothing about its label.
BARE = labelled([text.split(" ", 1)[1] for text in TEXTS], GOLD)
VARIANTS = {"x-ca": BARE, "x-cam": labelled(TEXTS, GOLD), "x-cam-blind": BARE}
EXTERNAL = labelled(*cued_rows(60, seed=1))


@pytest.fixture
def build(tmp_path):
    (tmp_path / "build" / "data").mkdir(parents=True)
    for name, rows in (VARIANTS | {"rs": BARE, "x-mm": BARE.select([])}).items():
        rows.to_parquet(tmp_path / "build" / "data" / f"{name}.parquet")
    return tmp_path / "build"


def test_finds_a_planted_effect_and_none_between_equal_sets(bert_folder, monkeypatch):
    encoded, frozen_states = [], classifier_encoder.frozen_states

    def counting(model, layers, token_ids):
        encoded.extend(token_ids)
        return frozen_states(model, layers, token_ids)

    monkeypatch.setattr(classifier_encoder, "frozen_states", counting)
    result = evaluate_transfer(VARIANTS, {"mine": EXTERNAL}, model=bert_folder, folds=2, epochs=40)
    changes = {
        (one["set"], one["baseline"]): one["difference"]["mine"]
        for one in result.metrics["comparisons"]
    }
    assert min(changes["x-cam", "x-ca"]["folds"]) > 0.2
    assert changes["x-cam-blind", "x-ca"]["folds"] == [0, 0]
    folds = [row["macro_f1"] for row in result.rows if row["set"] == "x-cam"]
    expected = {"mean": np.mean(folds), "std": np.std(folds, ddof=1), "folds": folds}
    assert result.metrics["macro_f1"]["x-cam"]["mine"] == expected
    # Six models, yet each text passes through the frozen layers once.
    assert len(encoded) == len({*TEXTS, *BARE["text"]}) + len({*EXTERNAL["text"]})


def test_a_stopped_run_continues_to_the_same_result(bert_folder, tmp_path, monkeypatch):
    def run(cache):
        sets = {"cued": VARIANTS["x-cam"]}
        settings = {"model": bert_folder, "folds": 3, "epochs": 1, "cache": cache}
        return evaluate_transfer(sets, {"mine": EXTERNAL}, **settings).metrics

    unbroken, calls, train = run(None), [], ClassifierTrainer.train

    def stopping(trainer):
        calls.append(trainer)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return train(trainer)

    monkeypatch.setattr(ClassifierTrainer, "train", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    assert run(tmp_path) == unbroken
    assert len(calls) == 4


def test_each_kind_of_set_is_compared_with_its_own_baseline():
    names = ("rs", "a-ca", "a-cam", "a-mm", "a-cam-alone", "b-cam", "b-rsm", "mine")
    scores = {name: {"set": np.zeros(2)} for name in names}
    assert [(one["set"], one["baseline"]) for one in compare_sets(scores)] == [
        *(("a-ca", "rs"), ("a-cam", "a-ca"), ("a-mm", "rs"), ("a-cam-alone", "a-ca")),
        *(("b-rsm", "rs"), ("mine", "rs")),
    ]


def test_a_limit_keeps_paired_sets_paired_and_samples_of_a_text_together():
    twice = VARIANTS["x-cam"].select([row // 2 for row in range(2 * len(TEXTS))])
    sets = load_transfer_sets(VARIANTS | {"twice": twice}, {"mine": EXTERNAL}, limit=20).training
    groups = {name: [row["group"] for row in rows] for name, rows in sets.items()}
    assert groups["x-ca"] == groups["x-cam"]
    assert len(set(groups["twice"])) == 10
    assert set(groups["twice"]) < set(groups["x-ca"])


def test_missing_paper_sets_and_unusable_rows_are_named(build, tmp_path):
    (tmp_path / "emocontext").mkdir()
    lines = [
        "id\tturn1\tturn2\tturn3\tlabel",
        "0\ta\tb\tc\thappy",
        "1\td\te\tf\tothers",
        "2\tg\th\ti\t",
    ]
    (tmp_path / "emocontext" / "test.txt").write_text("\r\n".join(lines))
    sets = load_transfer_sets(build, loading={"data_dir": tmp_path})
    assert list(sets.training) == ["rs", "x-ca", "x-cam", "x-cam-blind"]
    assert sets.external["emocontext:test"].texts == ["a b c", "d e f"]
    assert len(sets.external["emocontext:test"].label_map["others"]) == 25
    assert sets.left_out.pop("rows of emocontext:test") == "1 no label."
    assert set(sets.left_out) == {*PAPER_SETS, "x-mm"} - {"emocontext:test"}


def test_the_command_scores_a_users_file_through_their_map(build, bert_folder, tmp_path, capsys):
    (tmp_path / "mine.csv").write_text("said,label\nthe a,Good\nof it,<b>Bad\nand on,<b>Bad\n")
    (tmp_path / "map.yaml").write_text("Good: joy\n<b>Bad: [anger, sadness]\nUnused: fear\n")
    argv = ["transfer", build, "--against", tmp_path / "mine.csv", "--model", bert_folder]
    argv += ["--column", "text=said"]
    argv += ["--folds", 2, "--epochs", 1, "--sets", "x-ca", "x-cam", "--out", tmp_path / "run"]
    with pytest.raises(SystemExit, match="2"):
        main([*map(str, argv)])
    assert "mine.csv: The label '<b>bad' needs" in capsys.readouterr().err
    main([*map(str, argv), "--label-map", str(tmp_path / "map.yaml")])
    printed = capsys.readouterr().out
    assert "x-cam minus ca" in printed
    assert "no model beats always giving the commonest label" in printed
    (external,) = json.loads((tmp_path / "run" / "results.json").read_text())["external"].values()
    assert external["label_map"] == {"good": ["joy"], "<b>bad": ["anger", "sadness"]}
    assert external["majority_macro_f1"] == pytest.approx(0.4)
    assert "&lt;b&gt;bad" in (tmp_path / "run" / "report.html").read_text()
    assert not (tmp_path / "run" / ".progress").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variants": "nowhere"}, "holds no built sets"),
        ({"variants": BARE}, "a dict of datasets"),
        ({"against": ["isear"], "data_dir": "nowhere"}, "has none of isear.csv"),
        ({"against": None, "data_dir": "nowhere"}, "No external set loads"),
        ({"label_map": "sst"}, "mine: The label 'anger' is outside the label map"),
        ({"folds": 500}, "No set has enough rows"),
        ({"folds": 1}, "use 2 or more folds"),
    ],
)
def test_mistakes_are_named_before_any_model_loads(change, message):
    inputs = {"variants": VARIANTS, "against": {"mine": EXTERNAL}, "model": "./no-model"}
    with pytest.raises(InputError, match=message):
        evaluate_transfer(**inputs | change)
