"""Tiny encoders with random weights, and texts whose label one word gives away."""

import random

import torch
from transformers import AutoConfig, AutoModel

from tests.tiny_models import VOCABULARY, tiny_tokenizer

_SIZE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "pad_token_id": 2,
    # Large, so that attention is far from uniform and a wrong mask shows.
    "initializer_range": 0.2,
}
_BERT = {"intermediate_size": 48, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
ENCODERS = {
    "bert": _BERT,
    "roberta": _BERT,
    "distilbert": dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), 0.0),
    "modernbert": {"intermediate_size": 48, "local_attention": 4, "classifier_pooling": "mean"},
}
CUES = {"anger": "and", "joy": "the", "sadness": "of"}
_FILLER = ("in", "to", "a", "was", "for", "that", "on", "with", "at", "it")


def save_encoder(folder, architecture="bert", **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **(_SIZE | ENCODERS[architecture] | settings))
    model = AutoModel.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


def cued_rows(count, seed=0):
    """Texts and their labels."""
    draw = random.Random(seed)
    labels = [draw.choice(list(CUES)) for _ in range(count)]
    fillers = (" ".join(draw.choices(_FILLER, k=draw.randint(3, 8))) for _ in labels)
    return [f"{CUES[label]} {rest}" for label, rest in zip(labels, fillers, strict=True)], labels
