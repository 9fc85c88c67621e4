"""Checkpoints that transformers loads without complaint, or refuses in its own terms."""

import pytest
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    BertConfig,
    BertForMaskedLM,
    ByT5Tokenizer,
)

from aura_qa import (
    EmotionRegularizedConfig,
    EmotionRegularizedTrainer,
    EmotionSubspace,
    InputError,
    evaluate_qa,
)
from aura_qa.models.llm import LLMFlags, LLMPool, Request
from aura_qa.models.loading import load_model
from tests.tiny_models import save_tiny_model, tiny_model


@pytest.mark.parametrize("fault", ["lacks weights such as lm_head", "is an encoder"])
def test_a_model_that_cannot_reply_is_refused(tmp_path, tokenizer, questions, fault):
    size = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForMaskedLM(BertConfig(**size)) if "encoder" in fault else tiny_model().base_model
    folder = tmp_path / "model"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    args = EmotionRegularizedConfig(str(tmp_path), eval_strategy="no", use_cpu=True)
    for use in (
        lambda: evaluate_qa(folder, questions),
        lambda: LLMPool(LLMFlags()).open(str(folder)).complete([Request("Hello")]),
        lambda: EmotionRegularizedTrainer(folder, args, train_dataset=questions),
    ):
        with pytest.raises(InputError, match=fault):
            use()
    # Its states can still be read.
    assert load_model(folder)[0].config.model_type == model.config.model_type


@pytest.mark.parametrize(
    ("setting", "fault"),
    [("num_hidden_layers", "lacks weights such as model.layers"), ("vocab_size", "another shape")],
)
def test_weights_that_do_not_fit_their_config_are_refused(tmp_path, questions, setting, fault):
    config = AutoConfig.from_pretrained(save_tiny_model(tmp_path))
    setattr(config, setting, getattr(config, setting) + 1)
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=fault):
        EmotionSubspace.fit(tmp_path, None, questions)


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForSequenceClassification])
def test_an_encoder_may_lack_its_pooler_and_head_but_no_layer(tmp_path, tokenizer, auto_class):
    config = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    BertForMaskedLM(config).save_pretrained(tmp_path)
    assert load_model(tmp_path, tokenizer, auto_class=auto_class)[0].base_model.pooler
    config.num_hidden_layers = 2
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"lacks weights such as .*layer\.1"):
        load_model(tmp_path, tokenizer, auto_class=auto_class)


@pytest.mark.parametrize("architecture", ["qwen2", "gpt2", "gemma2"])
def test_a_folder_without_a_tokenizer_is_refused(tmp_path, architecture):
    tiny_model(architecture).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="has no tokenizer"):
        load_model(tmp_path)


def test_weights_that_were_cut_short_are_named(tmp_path):
    save_tiny_model(tmp_path)
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match="save its weights again"):
        load_model(tmp_path)


def test_a_model_that_is_not_cached_offline_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="connect to the Hub"):
        load_model("someone/never-downloaded")


def test_a_tokenizer_without_offsets_is_refused(questions):
    with pytest.raises(InputError, match="ByT5Tokenizer does not say where"):
        evaluate_qa(tiny_model(), questions, tokenizer=ByT5Tokenizer())
