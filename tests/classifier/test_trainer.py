import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from aura_qa import InputError
from aura_qa.trainers import classifier_encoder
from aura_qa.trainers.classifier import ClassifierConfig, ClassifierTrainer
from aura_qa.trainers.classifier_encoder import FrozenEncoder
from aura_qa.trainers.classifier_folding import FoldedLayer
from aura_qa.trainers.classifier_layers import encoder_layers
from aura_qa.trainers.classifier_targets import assign_folds, label_matrix
from tests.classifier.encoders import CUES, cued_rows, save_encoder

LABELS = list(CUES)
TEXTS, GOLD = cued_rows(24)
TARGETS = label_matrix([[label] for label in GOLD], LABELS)


def new_trainer(encoder, label_weights=None, **settings):
    config = ClassifierConfig(**settings)
    states = encoder.encode(TEXTS)
    return ClassifierTrainer(encoder, LABELS, states, TARGETS, config, label_weights=label_weights)


def saved(trainer, folder):
    trainer.save_pretrained(folder)
    inputs = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    return AutoModelForSequenceClassification.from_pretrained(folder), inputs


@pytest.mark.parametrize(
    ("architecture", "layers", "folded", "multi_label"),
    [
        ("bert", 1, True, True),
        ("bert", 3, True, False),
        ("roberta", 1, True, False),
        ("distilbert", 4, False, True),
        ("modernbert", 3, False, False),
    ],
)
def test_training_equals_the_stock_model_with_frozen_layers(
    tmp_path, architecture, layers, folded, multi_label
):
    encoder = FrozenEncoder.load(save_encoder(tmp_path / "base", architecture), layers)
    assert any(isinstance(part, FoldedLayer) for part in encoder.top.modules()) == folded
    loss = "binary" if multi_label else "softmax"
    trainer = new_trainer(encoder, epochs=3, learning_rate=3e-4, loss=loss)
    model, inputs = saved(trainer, tmp_path / "before")
    model.base_model.embeddings.requires_grad_(False)
    encoder_layers(model)[:-layers].requires_grad_(False)
    base = set(model.base_model.parameters())
    head = [weight for weight in model.parameters() if weight not in base]
    optimizer = torch.optim.AdamW([{"params": list(base), "lr": 3e-4}, {"params": head}], lr=1e-3)
    labels = torch.tensor(TARGETS if multi_label else TARGETS.argmax(1))
    losses = []
    for _ in range(3):
        loss = model(**inputs, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    assert trainer.train() == pytest.approx(losses, abs=1e-5)
    logits = trainer.predict(trainer.states)
    assert logits == pytest.approx(model(**inputs).logits.detach().numpy(), abs=1e-4)
    reloaded, _ = saved(trainer, tmp_path / "after")
    assert logits == pytest.approx(reloaded(**inputs).logits.detach().numpy(), abs=1e-5)
    assert reloaded.config.id2label == dict(enumerate(LABELS))


def test_pretrained_minilm_gives_its_own_logits(tmp_path):
    trainer = new_trainer(FrozenEncoder.load("sentence-transformers/all-MiniLM-L6-v2"), epochs=2)
    trainer.train()
    model, inputs = saved(trainer, tmp_path)
    expected = model(**inputs).logits.detach().numpy()
    assert trainer.predict(trainer.states) == pytest.approx(expected, abs=1e-5)


def test_the_seed_alone_decides_the_result(tmp_path):
    encoder = FrozenEncoder.load(save_encoder(tmp_path, "roberta", hidden_dropout_prob=0.3))
    before = torch.get_rng_state()
    runs = [new_trainer(encoder, epochs=2, batch_size=8, seed=seed).train() for seed in (1, 2, 1)]
    assert runs[0] == runs[2] != runs[1]
    assert torch.equal(before, torch.get_rng_state())


def test_an_epoch_takes_repeated_rows_and_label_weights(bert_folder):
    weights = np.array([1.0, 2.0, 5.0])
    trainer = new_trainer(FrozenEncoder.load(bert_folder), weights, loss="softmax")
    rows = [0, 0, 1, 5, 5, 5, 9]
    logs = torch.tensor(trainer.predict(trainer.states)).log_softmax(1).numpy()
    expected = -(logs * TARGETS * weights).sum(1)[rows].mean()
    assert trainer.train_epoch(rows) == pytest.approx(expected, abs=1e-5)


def test_a_decayed_rate_ends_at_zero(bert_folder):
    trainer = new_trainer(FrozenEncoder.load(bert_folder), epochs=2, decay_rate=True)
    first, second = trainer.train()
    assert first > second > trainer.train_epoch() == pytest.approx(trainer.train_epoch())


def test_states_past_the_budget_are_on_disk_and_equal(bert_folder, monkeypatch):
    encoder = FrozenEncoder.load(bert_folder)
    written, save = [], torch.save
    monkeypatch.setattr(torch, "save", lambda *arguments: written.append(save(*arguments)))
    in_memory = encoder.encode(TEXTS)
    assert not written
    on_disk = encoder.encode(TEXTS, memory_budget=100)
    assert written
    assert all(map(torch.equal, in_memory, on_disk, strict=True))


def test_a_cache_serves_only_the_same_texts_model_and_cut(bert_folder, tmp_path, monkeypatch):
    encoders = [FrozenEncoder.load(bert_folder, layers) for layers in (1, 2)]
    encoders.append(FrozenEncoder.load(save_encoder(tmp_path / "other", initializer_range=0.1)))
    expected = [encoder.encode(TEXTS) for encoder in encoders]
    for encoder in encoders:
        encoder.encode(TEXTS, cache=tmp_path)
    monkeypatch.delattr(classifier_encoder, "frozen_states")
    for encoder, states in zip(encoders, expected, strict=True):
        assert all(
            map(torch.equal, encoder.encode(TEXTS[::-1], cache=tmp_path), states[::-1], strict=True)
        )


def test_a_long_text_is_cut_with_a_warning(bert_folder, caplog):
    states = FrozenEncoder.load(bert_folder).encode(["word " * 500, "a"])
    assert [*map(len, states)] == [64, 1]
    assert "first 64 tokens" in caplog.text


def test_mistakes_are_named(bert_folder, model_folder):
    with pytest.raises(InputError, match="llama model cannot run on cached states"):
        FrozenEncoder.load(model_folder)
    with pytest.raises(InputError, match="5 of 4 layers"):
        FrozenEncoder.load(bert_folder, 5)
    with pytest.raises(InputError, match="epochs cannot be 0"):
        ClassifierConfig(epochs=0)
    with pytest.raises(InputError, match="'fear' is not in the label set"):
        label_matrix([["fear"]], LABELS)
    encoder = FrozenEncoder.load(bert_folder)
    with pytest.raises(InputError, match="a row per text"):
        ClassifierTrainer(encoder, LABELS, encoder.encode(TEXTS[:3]), TARGETS)


@given(st.lists(st.integers(0, 30).map(str)).filter(lambda g: len(set(g)) > 2), st.integers())
def test_folds_are_even_keep_groups_whole_and_ignore_order(groups, seed):
    folds = assign_folds(groups, 3, seed)
    pairs = set(zip(groups, folds, strict=True))
    assert len(pairs) == len(set(groups))
    assert np.ptp(np.bincount([fold for _, fold in pairs], minlength=3)) <= 1
    assert list(assign_folds(groups[::-1], 3, seed)) == list(folds[::-1])
