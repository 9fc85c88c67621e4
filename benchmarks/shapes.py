"""Random weights at a Llama's shape, for timing without its gated weights."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from aura_qa.models.loading import default_device, load_model, load_tokenizer

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SHARED = {
    "vocab_size": 128_256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
}
# Llama-3.1-8B and Llama-3.2-1B.
SHAPES = {
    "8b": {"hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32},
    "1b": {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "tie_word_embeddings": True,
    },
}


def load_shape(name):
    """One of `SHAPES`, the same on every call, or else the model of that name."""
    if name not in SHAPES:
        return load_model(name)
    tokenizer = load_tokenizer(SMALL_MODEL)
    config = LlamaConfig(**_SHARED, **SHAPES[name], eos_token_id=tokenizer.eos_token_id)
    torch.manual_seed(0)
    with default_device():
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval(), tokenizer
