import json
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset
from scipy.special import softmax
from transformers import AutoModelForSequenceClassification, T5Config, T5Model, pipeline

from aura_qa import EMOTIONS, ClassifierRecipe, InputError, load_labelled, train_classifier
from aura_qa.cli.main import main
from aura_qa.core.runs import read_parquet
from aura_qa.labelling.cascade import Labels, combine
from aura_qa.labelling.corpora import Example, load_corpora
from aura_qa.labelling.label_map import load_label_map
from aura_qa.labelling.member_training import (
    class_weights,
    fitted_temperature,
    resample_by_entropy,
)
from aura_qa.labelling.scores import class_scores
from aura_qa.trainers.classifier import any_label_loss
from tests.classifier.encoders import save_encoder
from tests.made_books import cued_texts
from tests.tiny_models import VOCABULARY, tiny_tokenizer


def vector(**shares):
    return np.array([[shares.get(name, 0) for name in EMOTIONS]], np.float32)


def test_gates_decide_on_sarcasm_and_all_members_on_the_rest():
    gate, other = vector(sarcasm=0.4, joy=0.45, anger=0.15), vector(anger=0.65, joy=0.35)
    labels = Labels(combine([gate, other], [True, False]))
    assert labels.probabilities == pytest.approx(vector(sarcasm=0.4, joy=0.33, anger=0.27))
    assert labels.emotions == ["joy"] and labels.margins == pytest.approx([-0.07])
    sure = vector(sarcasm=0.6, joy=0.4)
    assert Labels(combine([gate, other, sure], [True, False, True])).emotions == ["sarcasm"]


def test_weights_resampling_and_calibration_follow_their_formulas():
    weights = class_weights([100, 4])
    assert weights[1] / weights[0] == pytest.approx(5) and weights @ [100, 4] == pytest.approx(104)
    kept = np.array(resample_by_entropy(np.arange(900.0), 0.2, seed=0))
    assert np.bincount(kept // 300).tolist() == [18, 36, 126] and len(set(kept)) == 180
    random = np.random.default_rng(0)
    logits = random.normal(size=(4000, 3)).astype(np.float32) * 2
    targets = random.multinomial(1, softmax(logits.astype(float), axis=1))
    assert fitted_temperature(3 * logits, targets) == pytest.approx(3, rel=0.06)


def test_a_row_that_is_only_not_sarcastic_says_nothing_about_the_other_emotions():
    logits = torch.tensor([[1.0, -2.0, 0.5]])
    loss = any_label_loss(logits, torch.tensor([[1.0, 1.0, 0.0]]))
    assert loss.item() == pytest.approx(-(1 - logits.softmax(1)[0, 2]).log().item())
    gold = [Example("", x, "") for x in ("joy", "sarcasm", "not_sarcasm", "not_sarcasm")]
    scores = class_scores(gold, ["joy", "sarcasm", "joy", "sarcasm"])
    assert scores["f1"] == pytest.approx({"joy": 1, "sarcasm": 1})
    assert scores["sarcasm_f1"] == pytest.approx(2 / 3)


def test_sources_are_mapped_and_split_without_overlap(tmp_path):
    labels = ["Happy", "love, pride", "joy, anger", "others", "annoyance", "non_irony", ""]
    rows = [{"text": f"text {row % 250}", "labels": labels[row % 7]} for row in range(280)]
    Dataset.from_list(rows).to_csv(source := str(tmp_path / "posts.csv"))
    corpora = load_corpora([source], load_label_map())
    texts = [{one.text for one in rows} for rows in corpora.splits.values()]
    assert sum(map(len, texts)) == len(set.union(*texts))
    assert {one.label for one in corpora.splits["train"]} == {"joy", "anger", "not_sarcasm"}
    unused = corpora.left_out[source]
    assert unused["conflicting"] == unused["other_emotion"] == unused["no_label"] == 40
    assert unused.total() + sum(map(len, corpora.splits.values())) == 280
    with pytest.raises(InputError, match="'calm', which stands for none"):
        Dataset.from_list([{"text": "x", "label": "calm"}]).to_csv(source)
        load_corpora([source], load_label_map())


def test_a_headline_takes_its_top_emotion_from_50(tmp_path):
    (folder := tmp_path / "affective_text").mkdir()
    lines = '<instance id="1">Q&A at Bob&amp;Co</instance>\n<instance id="2">Rain</instance>'
    (folder / "affectivetext_test.xml").write_text(lines)
    (folder / "affectivetext_test.emotions.gold").write_text("1 0 0 50 9 0 1\n2 49 0 0 0 0 0\n")
    rows = load_labelled("affective_text", data_dir=tmp_path).to_dict()
    assert (rows["text"][0], rows["labels"]) == ("Q&A at Bob&Co", [["fear"], []])


def test_a_trained_cascade_finds_the_cues_and_its_members_are_ordinary_models(cascade_folder):
    results = json.loads(Path(cascade_folder, "results.json").read_text())
    assert results["cascade"]["macro_f1"] > 0.95
    assert [member["gate"] for member in results["members"]] == [True, False]
    rows = cued_texts(8, seed=5)
    found = pipeline("text-classification", cascade_folder)(list(rows["text"]))
    assert [one["label"] for one in found] == list(rows["label"])
    second = AutoModelForSequenceClassification.from_pretrained(f"{cascade_folder}/members/1")
    assert list(second.config.label2id) == ["anger", "joy", "sadness"]


def save_t5(folder):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 3, "num_heads": 2}
    T5Model(
        T5Config(vocab_size=VOCABULARY, eos_token_id=2, decoder_start_token_id=0, **sizes)
    ).save_pretrained(folder)
    tokenizer = tiny_tokenizer(chat=False)
    tokenizer.add_eos_token = True
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_t5_and_modernbert_members_train_their_last_layers_and_load_back(tmp_path):
    for name, seed in (("a", 1), ("b", 2)):
        marked = cued_texts(80, seed).map(lambda row: {"text": row["text"] + " <|im_end|>"})
        marked.to_json(tmp_path / f"{name}.jsonl")
    recipe = ClassifierRecipe(
        sources=(str(tmp_path / "a.jsonl"), str(tmp_path / "b.jsonl")),
        models=(save_encoder(tmp_path / "modern", "modernbert"), save_t5(tmp_path / "t5")),
        trained_layers=2,
        epochs=2,
        sarcasm_share=0.2,
        leave_one_out=True,
    )
    classifier = train_classifier(recipe, out=tmp_path / "out")
    tested = read_parquet(tmp_path / "out/rows.parquet").to_dict()
    labels = classifier.classify(tested["text"])
    assert labels.confidences == pytest.approx(tested["confidence"], abs=1e-4)
    before = T5Model.from_pretrained(tmp_path / "t5").state_dict()
    after = classifier.members[1].model.transformer.state_dict()
    changed = {name[:15] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"decoder.block.1", "decoder.block.2"}
    sources = json.loads((tmp_path / "out/results.json").read_text())["sources"]
    assert all(0 <= part["macro_f1"]["left_out"] <= 1 for part in sources.values())


def test_the_paper_recipe_is_read_and_needs_its_data(tmp_path, capsys):
    recipe = Path(__file__).parents[2] / "trainers/recipes/classifier-paper.yaml"
    with pytest.raises(SystemExit, match="2"):
        main(f"classifier train --config {recipe} --data-dir {tmp_path}".split())
    assert "goemotions has none of" in capsys.readouterr().err
