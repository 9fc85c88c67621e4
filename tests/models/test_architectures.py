"""Architectures whose results depend on their batch, or that the default LoRA does not fit."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from aura_qa import EmotionRegularizedConfig
from aura_qa.models import generation
from aura_qa.models.loading import token_limit
from aura_qa.trainers.preparation import with_adapter
from tests.tiny_models import VOCABULARY
from tests.trainers.setups import tiny_trainer, training_rows

LAYERS = {"intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
SETTINGS = {
    "phi3": LAYERS | {"original_max_position_embeddings": 32, "rope_parameters": LONG_ROPE},
    "llama4_text": LAYERS | {"head_dim": 8, "intermediate_size_mlp": 48, "num_local_experts": 2},
    "xlstm": {"hidden_size": 128, "num_heads": 2},
    "mpt": {"n_heads": 4, "max_seq_len": 64},
}


def build(architecture, **changes):
    torch.manual_seed(0)
    size = {"vocab_size": 200, "hidden_size": 32, "num_hidden_layers": 2, "pad_token_id": 0}
    settings = size | {"initializer_range": 0.2, "eos_token_id": None}
    config = AutoConfig.for_model(
        architecture, **settings | SETTINGS.get(architecture, {}) | changes
    )
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("architecture", ["phi3", "rwkv", "xlstm"])
def test_a_reply_does_not_depend_on_the_other_prompts(architecture, monkeypatch):
    monkeypatch.setattr(generation, "tokens_a_pass", lambda _: 20)
    model, random = build(architecture), np.random.default_rng(0)
    prompts = [random.integers(3, 200, length).tolist() for length in (8, 50, 20, 30)]
    replies = generation.generate_greedy(
        model, [generation.Prompt(ids, 6, lambda _: False) for ids in prompts]
    )
    for prompt, reply in zip(prompts, replies, strict=True):
        alone = model.generate(torch.tensor([prompt]), max_new_tokens=6)
        assert reply == alone[0, len(prompt) :].tolist()


def test_a_long_rope_loss_does_not_depend_on_the_other_questions(tmp_path):
    rows = training_rows(6).map(
        lambda row, index: {"context": row["context"][: 1000 if index % 2 else 30]},
        with_indices=True,
    )
    losses = []
    for questions in (1, 6):
        rope = LONG_ROPE | {"original_max_position_embeddings": 200}
        model = build(
            "phi3",
            vocab_size=VOCABULARY,
            original_max_position_embeddings=200,
            rope_parameters=rope,
        )
        sizes = {"per_device_eval_batch_size": questions, "max_batch_tokens": 10**6}
        trainer = tiny_trainer(tmp_path, model=model, **sizes)
        losses.append(trainer.predict(rows).metrics["test_answer_loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


@pytest.mark.parametrize("architecture", ["mamba", "llama4_text"])
def test_the_default_adapter_starts_as_the_model_and_can_learn(tmp_path, architecture):
    model, ids = build(architecture), torch.tensor([[5, 6, 7, 8]])
    before = model(ids).logits
    adapted = with_adapter(model, None, EmotionRegularizedConfig(str(tmp_path), use_cpu=True))
    output = adapted(ids, labels=ids)
    output.loss.backward()
    torch.testing.assert_close(output.logits, before)
    assert all(w.grad.any() for name, w in adapted.named_parameters() if "lora_B" in name)


def test_a_limit_under_another_name_is_found():
    assert token_limit(build("mpt")) == 64
