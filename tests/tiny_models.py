"""Real architectures at a tiny size with random weights, and the real tokenizer they share."""

from functools import cache

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from aura_qa import load_qa

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 1200

_SIZE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    # Large, so that attention is far from uniform and a wrong mask shows.
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
_GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "llama": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 12},
    "olmo2": _GROUPED,
    "qwen2": _GROUPED,
    "qwen3": _GROUPED,
    "gemma2": _GROUPED | {"sliding_window": 12, "attn_logit_softcapping": 0.5},
    "gemma3_text": _GROUPED | {"sliding_window": 12, "sliding_window_pattern": 2},
    "gpt2": {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0},
}
# Tokens mix outside attention in the first, and the second has no attention interface.
UNPACKABLE = {
    "lfm2": _GROUPED | {"layer_types": ["conv", "full_attention", "conv"]},
    "bloom": {},
}


def tiny_model(architecture="llama", *, seed=0, attention="eager", **settings):
    settings = _SIZE | (ARCHITECTURES | UNPACKABLE)[architecture] | settings
    torch.manual_seed(seed)
    config = AutoConfig.for_model(architecture, **settings)
    return AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def tiny_tokenizer(*, chat=True):
    """SmolLM2's tokenizer and template, retrained to a small vocabulary. Its pad is its eos."""
    backend, template = _retrained()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=template if chat else None,
    )


def save_tiny_model(folder, architecture="llama", **settings):
    tiny_model(architecture, **settings).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


@cache
def _retrained():
    source = AutoTokenizer.from_pretrained(SMOL)
    texts = load_qa("sample", split="train").to_dict()["context"]
    small = source.train_new_from_iterator(texts, VOCABULARY, show_progress=False)
    return small.backend_tokenizer, source.chat_template
