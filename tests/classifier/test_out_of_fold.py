from dataclasses import replace

import numpy as np
import pytest
from datasets import Dataset
from scipy.special import softmax
from sklearn.metrics import average_precision_score

from aura_qa import InputError
from aura_qa.trainers.classifier import ClassifierTrainer
from goemotions_audit import OutOfFoldJudge, check_labels
from goemotions_audit.out_of_fold import blend, has_enough_rows
from tests.classifier.encoders import CUES, cued_rows

LABELS = list(CUES)


@pytest.fixture
def judge(bert_folder):
    return OutOfFoldJudge(model=bert_folder, folds=3)


def test_the_default_check_finds_planted_errors_and_suggests_the_true_label():
    texts, gold = cued_rows(200)
    wrong = np.arange(200) % 10 == 0
    given = np.where(wrong, [LABELS[LABELS.index(label) - 1] for label in gold], gold)
    checked = check_labels(Dataset.from_dict({"text": texts, "label": given})).to_dict()
    assert checked["judge"][0] == "out-of-fold"
    assert average_precision_score(wrong, checked["suspicion"]) > 0.95
    assert np.mean(np.array(checked["suggested"]) == gold) > 0.98
    assert np.mean((np.array(checked["context"]) == "absent") == wrong) > 0.95


def test_random_labels_get_no_support_from_their_own_row_or_its_copy(judge):
    texts, _ = cued_rows(150)
    _, labels = cued_rows(150, seed=1)
    judged = judge.prepare(texts * 2, [[label] for label in labels * 2], LABELS)(range(150))
    agreement = np.mean([one.suggested == label for one, label in zip(judged, labels, strict=True)])
    assert agreement < 0.45


def test_each_label_of_a_row_is_judged_and_a_rare_one_is_unknown(judge):
    texts, gold = cued_rows(150)
    labels = [[label, "calm"] if label == "joy" else [label] for label in gold]
    spoiled = gold.index("anger")
    labels[spoiled] = ["anger", "calm", "typo"]
    judge_rows = judge.prepare(texts, labels, [*LABELS, "calm", "typo", "unused"])
    first, second = judge_rows([spoiled, gold.index("joy")])
    assert first.verdicts == {"anger": "yes", "calm": "no", "typo": "unknown"}
    assert second.verdicts == {"joy": "yes", "calm": "yes"}


def test_a_journal_continues_the_same_rows_only(judge, tmp_path, monkeypatch):
    texts, gold = cued_rows(30)
    labels = [[label] for label in gold]
    judge = replace(judge, journal=tmp_path)
    first = judge.prepare(texts, labels, LABELS)(range(30))
    monkeypatch.delattr(ClassifierTrainer, "train")
    assert judge.prepare(texts, labels, LABELS)(range(30)) == first
    with pytest.raises(AttributeError):
        judge.prepare(texts, labels[::-1], LABELS)


def test_the_blend_recovers_the_true_chances_and_ignores_noise():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 4000, 4))
    chances = softmax(2 * signal, 1)
    targets = random.multinomial(1, chances).astype(float)
    blended = blend(np.stack([signal, 10 * noise], -1), targets)
    assert np.abs(blended - chances).mean() < 0.01


def test_enough_rows_depends_on_the_number_of_labels():
    assert has_enough_rows([["a"], ["b"]] * 100)
    assert not has_enough_rows([["a"], ["b"]] * 99)
    assert not has_enough_rows([["a"]] * 1000)
    assert not has_enough_rows([[str(row % 28)] for row in range(500)])


def test_too_little_to_learn_from_is_named(judge):
    with pytest.raises(InputError, match="two or more labels"):
        judge.prepare(["a", "b", "c"], [["joy"]] * 3, ["joy"])
    with pytest.raises(InputError, match="2 distinct rows cannot make 3 folds"):
        judge.prepare(["a", "b", "a"], [["joy"], ["fear"], ["joy"]], ["joy", "fear"])
