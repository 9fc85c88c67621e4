"""Five folds of classifier training, beside the stock Trainer with the same layers frozen.

python -m benchmarks.classifier [--rows 1000] [--epochs 20] [--stock-epochs 2]

The stock Trainer runs a few epochs of one fold, and its time is scaled to the whole job.
"""

import argparse
import time
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import (
    AutoModelForSequenceClassification,
)

from aura_qa import load_labelled
from aura_qa.data.groups import sample_groups
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.trainers.classifier import ClassifierConfig, ClassifierTrainer
from aura_qa.trainers.classifier_encoder import FrozenEncoder
from aura_qa.trainers.classifier_targets import assign_folds, label_matrix
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.stock.classifiers import classifier_trainer
from goemotions_audit.transfer_sets import ENCODER

FOLDS = 5
COMPARED_ROWS = 64


def cached(texts, targets, fold_of, epochs):
    encoder = FrozenEncoder.load(ENCODER)
    start = time.perf_counter()
    states = encoder.encode(texts)
    encoding = time.perf_counter() - start
    for fold in range(FOLDS):
        rows = np.flatnonzero(fold_of != fold)
        inputs = [states[row] for row in rows]
        config = ClassifierConfig(epochs=epochs)
        trainer = ClassifierTrainer(encoder, GOEMOTIONS_LABELS, inputs, targets[rows], config)
        trainer.train()
    seconds, megabytes = time.perf_counter() - start, peak_megabytes()
    return seconds, megabytes, encoding, largest_logit_gap(trainer, texts, states)


def largest_logit_gap(trainer, texts, states):
    """Between the cached, folded path and the saved model as transformers runs it."""
    with TemporaryDirectory() as folder, torch.no_grad():
        trainer.save_pretrained(folder)
        inputs = trainer.encoder.tokenizer(texts[:COMPARED_ROWS], padding=True, return_tensors="pt")
        plain = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits
    return np.abs(trainer.predict(states[:COMPARED_ROWS]) - plain.numpy()).max()


def stock(texts, targets, epochs, sampling):
    trainer = classifier_trainer(ENCODER, texts, targets, epochs=epochs, sampling=sampling)
    start = time.perf_counter()
    trainer.train()
    return (time.perf_counter() - start) / epochs, peak_megabytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--stock-epochs", type=int, default=2)
    flags = parser.parse_args()
    rows = sample_groups(load_labelled("goemotions", split="train"), flags.rows).to_dict()
    texts, targets = rows["text"], label_matrix(rows["labels"], GOEMOTIONS_LABELS)
    fold_of = assign_folds(rows["id"], FOLDS, seed=0)
    ours, megabytes, encoding, gap = in_fresh_process(cached, texts, targets, fold_of, flags.epochs)
    print(f"Ours took {ours:.1f} s, {encoding:.1f} s of it encoding. Largest logit gap: {gap:.1e}.")
    table = [("aura-qa", round(ours), "", megabytes)]
    first = np.flatnonzero(fold_of != 0)
    for sampling in ("random", "group_by_length"):
        epoch, megabytes = in_fresh_process(
            stock, [texts[row] for row in first], targets[first], flags.stock_epochs, sampling
        )
        seconds = epoch * flags.epochs * FOLDS
        table.append((f"Trainer, {sampling}", round(seconds), f"{seconds / ours:.1f}x", megabytes))
    title = f"{FOLDS} folds of {flags.epochs} epochs on {len(texts):,} rows"
    show(title, ("Contender", "Seconds", "Our speed-up", "Peak MB"), table)


if __name__ == "__main__":
    main()
