"""What one would write with stock libraries in place of a command, to time beside it.

python -m benchmarks.scripts evaluate tweetqa --model MODEL --limit 20

Each takes its command's rows, and gives per-row results alone: no intervals, analysis or report.
"""

from cyclopts import App

from aura_qa import load_labelled, load_qa
from aura_qa.data.groups import sample_groups

app = App(result_action="return_value")
_BATCH = 16


def _questions(data, limit, split="test"):
    return sample_groups(load_qa(data, split=split), limit)


def _answer(name, rows):
    from aura_qa.models.loading import load_model
    from benchmarks.evaluation import batched_generate

    model, tokenizer = load_model(name)
    batched_generate(model, tokenizer, rows.to_dict(), _BATCH)
    return model, tokenizer


@app.command
def evaluate(data: str, *, model: str, limit: int):
    _answer(model, _questions(data, limit))


@app.command
def stress(data: str, *, model: str, limit: int):
    from aura_qa import EMOTIONS
    from aura_qa.studies.stress import stress_rows

    _answer(model, stress_rows(_questions(data, limit), "framing", EMOTIONS, 0))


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


@app.command
def label(data: str, *, split: str, classifier: str, limit: int):
    from transformers import pipeline

    passages = sorted(set(_questions(data, limit, split).to_dict()["context"]), key=len)
    pipeline("text-classification", classifier, truncation=True)(passages, batch_size=_BATCH)


@app.command
def check(data: str, *, split: str, limit: int):
    """cleanlab with its defaults, on each row's first label."""
    from benchmarks.label_check import cleanlab_suspicions, sentence_embeddings

    rows = sample_groups(load_labelled(data, split=split), limit).to_dict()
    next(cleanlab_suspicions(sentence_embeddings(rows["text"]), [x[0] for x in rows["labels"]]))


if __name__ == "__main__":
    app()
