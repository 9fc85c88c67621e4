"""What one would write with stock libraries in place of a command, to time beside it.

python -m benchmarks.stock evaluate tweetqa --model MODEL --limit 20

Each takes its command's rows, and gives per-row results alone: no intervals, analysis or report.
Those that have no counterpart elsewhere keep this package's prompts and checks, and swap the parts
that run a model. `build` then also writes its report.
"""

from functools import partial, partialmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from cyclopts import App

from aura_qa import EMOTIONS, load_labelled, load_qa
from aura_qa.data.groups import sample_groups, split_groups
from benchmarks.stock.settings import peer_batch, peer_dtype

app = App(result_action="return_value")
classifier = App(name="classifier")
app.command(classifier)
_BATCH = 16


def _questions(data, limit, split="test"):
    return sample_groups(load_qa(data, split=split), limit)


def _answer(name, rows):
    from aura_qa.models.loading import load_model
    from benchmarks.stock.generating import stock_answers

    model, tokenizer = load_model(name)
    stock_answers(model, tokenizer, rows.to_dict(), peer_batch(_BATCH))
    return model, tokenizer


def _use_stock_models():
    """From here on, LLMs run on `generate` and all models on torch's own layers."""
    from transformers import set_seed

    from benchmarks.stock.generating import stock_replies

    set_seed(0)
    run = partialmethod(stock_replies, batch_size=peer_batch(2 * _BATCH))
    patch("aura_qa.models.local_chat.LocalChat.run", run).start()
    patch("aura_qa.models.linear._available", lambda: False).start()


def _use_stock_states():
    from benchmarks.stock.states import stock_tone_states

    states = partial(stock_tone_states, batch_size=peer_batch(_BATCH))
    patch("aura_qa.trainers.subspace.tone_states", states).start()
    return states


@app.command
def rewrite(data: str, *, split: str, limit: int, rewriter: str | None = None):
    """Without an LLM, `Dataset.map` frames each passage once."""
    from aura_qa import rewrite
    from aura_qa.tones.framing import frame

    rows, framed = _questions(data, limit, split), {}

    def in_tones(batch):
        variants = []
        for row in (dict(zip(batch, x, strict=True)) for x in zip(*batch.values(), strict=True)):
            if (passage := row["context"]) not in framed:
                framed[passage] = {"original": passage} | frame(passage, EMOTIONS)
            variants += [row | {"tone": x, "context": text} for x, text in framed[passage].items()]
        return {name: [row[name] for row in variants] for name in variants[0]}

    if rewriter:
        _use_stock_models()
    with TemporaryDirectory() as folder:
        variants = rewrite(rows, rewriter) if rewriter else rows.map(in_tones, batched=True)
        variants.to_parquet(f"{folder}/rows.parquet")


@app.command
def evaluate(data: str, *, model: str, limit: int):
    _answer(model, _questions(data, limit))


@app.command
def stress(data: str, *, model: str, limit: int):
    from aura_qa.studies.stress import stress_rows

    _answer(model, stress_rows(_questions(data, limit), "framing", EMOTIONS, 0))


@app.command
def subspace(data: str, *, model: str, limit: int, split: str):
    """It reads the held-out quarter too, but fits no probes to it."""
    from aura_qa import EmotionSubspace
    from aura_qa.models.loading import load_model
    from aura_qa.reading.prompt import QAPrompt

    states, rows = _use_stock_states(), _questions(data, limit, split)
    rest, held_out = split_groups(rows, len(rows) / 4)
    loaded, tokenizer = load_model(model)
    layers = EmotionSubspace.fit(loaded, tokenizer, rest).layers
    states(loaded, QAPrompt(tokenizer), held_out, site="block", layers=layers, passages=64, seed=0)


@app.command
def train(data: str, *, model: str, limit: int, num_train_epochs: int, test_limit: int):
    """PEFT on our batches, with answers before and after, and no validation."""
    import torch

    from aura_qa import EmotionRegularizedConfig, EmotionRegularizedTrainer
    from aura_qa.data.qa import load_train_and_test
    from aura_qa.studies.training import separate
    from benchmarks.stock.generating import stock_answers
    from benchmarks.stock.readers import epoch_batches, peer_trainer

    _use_stock_states()
    rows, test, _ = separate(*load_train_and_test(data), limit, test_limit, seed=0)
    loaded, tokenizer = _answer(model, test)
    with TemporaryDirectory() as folder:
        settings = {
            "output_dir": folder,
            "num_train_epochs": num_train_epochs,
            "save_strategy": "no",
            "seed": 0,
            "use_cpu": not torch.cuda.is_available(),
        }
        config = EmotionRegularizedConfig(**settings)
        ours = EmotionRegularizedTrainer(
            loaded, config, train_dataset=rows, processing_class=tokenizer
        )
        peer_trainer(ours, epoch_batches(ours), settings, None).train()
        ours.model.save_pretrained(folder)
    stock_answers(
        ours.model.merge_and_unload().eval(), tokenizer, test.to_dict(), peer_batch(_BATCH)
    )


@app.command
def geometry(data: str, *, model: str, limit: int, variants: int):
    """A row at a time, since padding would enter the features."""
    from benchmarks.geometry import stock_pass

    if variants:
        raise SystemExit("This script frames no passages; give --variants 0.")
    rows = _questions(data, limit)
    loaded, tokenizer = _answer(model, rows)
    loaded.set_attn_implementation("eager")
    for row in range(len(rows)):
        stock_pass(loaded, tokenizer, rows.select([row]), 1, with_features=True)


@classifier.command(name="train")
def train_classifier(*, limit: int):
    """The default recipe, without its calibration and its tf-idf baseline."""
    from aura_qa import ClassifierRecipe
    from aura_qa.labelling.corpora import load_corpora
    from aura_qa.labelling.label_map import load_label_map
    from aura_qa.trainers.classifier_targets import label_matrix
    from benchmarks.stock.classifiers import classifier_trainer, predict

    recipe = ClassifierRecipe()
    splits = load_corpora(recipe.source_names(), load_label_map(None), limit=limit).splits
    labels = [one.label for one in splits["train"]]
    trainer = classifier_trainer(
        recipe.models[0],
        [one.text for one in splits["train"]],
        label_matrix([[label] for label in labels], sorted(set(labels))),
        epochs=recipe.epochs,
        batch_size=recipe.batch_size,
    )
    trainer.train()
    predict(trainer, [one.text for one in splits["test"]])


@app.command
def label(data: str, *, split: str, classifier: str, limit: int):
    from transformers import pipeline

    passages = sorted(set(_questions(data, limit, split).to_dict()["context"]), key=len)
    classify = pipeline("text-classification", classifier, truncation=True, dtype=peer_dtype())
    classify(passages, batch_size=peer_batch(_BATCH))


@app.command
def build(
    source: str,
    *,
    classifier: str | None = None,
    max_books: int | None = None,
    limit: int | None = None,
    llm: str | None = None,
    size: int | None = None,
):
    """The audit's sets if there is an `llm`, and otherwise AURA-QA."""
    _use_stock_models()
    if llm:
        from goemotions_audit import build_variants

        build_variants(load_labelled(source, split="train"), llm, size=size)
        return
    from aura_qa import BuildRecipe, build_dataset

    patch("aura_qa.labelling.member.fold_last_layer", lambda *_: None).start()
    with TemporaryDirectory() as folder:
        recipe = BuildRecipe(classifier=classifier, max_books=max_books)
        build_dataset(source, recipe, out=folder, limit=limit)


@app.command
def check(data: str, *, split: str, limit: int):
    """cleanlab with its defaults, on each row's first label."""
    from benchmarks.label_check import cleanlab_suspicions, sentence_embeddings

    rows = sample_groups(load_labelled(data, split=split), limit).to_dict()
    next(cleanlab_suspicions(sentence_embeddings(rows["text"]), [x[0] for x in rows["labels"]]))


@app.command
def transfer(folder: Path, *, sets: str, limit: int, folds: int = 5, epochs: int = 20):
    """A Trainer for each fold of one set."""
    from aura_qa.trainers.classifier_targets import assign_folds, label_matrix
    from benchmarks.stock.classifiers import classifier_trainer, predict
    from goemotions_audit.transfer_sets import ENCODER, load_transfer_sets

    data = load_transfer_sets(folder, sets=[sets], limit=limit)
    rows = data.training[sets]
    fold_of = assign_folds([row["group"] for row in rows], folds, seed=0)
    for fold in range(folds):
        rest = [row for row, own in zip(rows, fold_of, strict=True) if own != fold]
        targets = label_matrix([row["labels"] for row in rest], data.labels)
        trainer = classifier_trainer(ENCODER, [x["text"] for x in rest], targets, epochs=epochs)
        trainer.train()
        predict(trainer, [text for one in data.external.values() for text in one.texts])


if __name__ == "__main__":
    app()
