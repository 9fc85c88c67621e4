"""A BERT-style classifier's last layer and head, trained by the stock Trainer."""

from tempfile import gettempdir

import torch
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from benchmarks.stock.settings import peer_batch, peer_dtype


def classifier_trainer(name, texts, targets, *, epochs, batch_size=32, sampling="group_by_length"):
    """`targets` has a row per text and a column per label."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=targets.shape[1], problem_type="multi_label_classification"
    )
    for frozen in (model.bert.embeddings, model.bert.encoder.layer[:-1]):
        frozen.requires_grad_(False)
        for module in frozen.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0  # ours has none there either
    rows = Dataset.from_dict({**tokenizer(texts, truncation=True), "labels": targets})
    arguments = TrainingArguments(
        gettempdir(),
        num_train_epochs=epochs,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=peer_batch(batch_size),
        bf16=peer_dtype() == torch.bfloat16,
        learning_rate=1e-4,
        optim="adamw_torch_fused",
        max_grad_norm=0,
        train_sampling_strategy=sampling,
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    return Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)


def predict(trainer, texts):
    """Logits, in order of length."""
    ids = sorted(trainer.processing_class(texts, truncation=True).input_ids, key=len)
    trainer.args.train_sampling_strategy = "random"  # or it would shuffle these rows too
    return trainer.predict(Dataset.from_dict({"input_ids": ids})).predictions
