"""The metrics, the pair loss and the survey's tests, each beside the stock calls for it.

A job takes a size and a scratch folder, and gives each contender as a function.
"""

from contextlib import contextmanager

import numpy as np

import aura_qa


@contextmanager
def qa_accuracy(size, _folder):
    from torchmetrics.functional.text import squad

    rows = aura_qa.load_qa("squad", split="test").select(range(size)).to_dict()
    gold = rows["answers"]
    # A third each: right, partly right and wrong.
    replies = [
        (answers[0], f"It is {answers[0]}.", question)[row % 3]
        for row, (answers, question) in enumerate(zip(gold, rows["question"], strict=True))
    ]
    metric = aura_qa.load_metric("qa_accuracy")
    predictions = [{"id": row, "prediction_text": text} for row, text in enumerate(replies)]
    targets = [{"id": row, "answers": {"text": texts}} for row, texts in enumerate(gold)]
    yield {
        "ours": lambda: metric.compute(predictions=replies, references=gold)["f1"],
        "torchmetrics": lambda: float(squad(predictions, targets)["f1"]) / 100,
    }


@contextmanager
def label_mapped_f1(size, _folder):
    from sklearn.metrics import f1_score

    from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
    from aura_qa.metrics.label_maps import resolve_label_map

    random, sources = np.random.default_rng(0), resolve_label_map("isear", GOEMOTIONS_LABELS)
    scores = random.random((size, len(GOEMOTIONS_LABELS)))
    gold = random.choice(list(sources), size).tolist()
    metric = aura_qa.load_metric("label_mapped_f1")

    def ours():
        return metric.compute(predictions=scores, references=gold, label_map="isear")["macro_f1"]

    def with_sklearn():
        best = [scores[:, np.isin(GOEMOTIONS_LABELS, x)].max(1) for x in sources.values()]
        codes = {label: code for code, label in enumerate(sources)}
        return f1_score(np.array([codes[x] for x in gold]), np.argmax(best, 0), average="macro")

    yield {"ours": ours, "scikit-learn": with_sklearn}


@contextmanager
def attention_metric(size, _folder):
    import torch

    from aura_qa.metrics.attention_features import FEATURES
    from benchmarks.geometry import eager_features

    torch.manual_seed(0)
    hidden = torch.full((size, size), -torch.inf).triu(1)
    layers = [(torch.randn(1, 9, size, size) + hidden).softmax(-1) for _ in range(30)]
    in_answer = torch.zeros(1, size).index_fill(1, torch.arange(10, 13), 1)
    metric = aura_qa.load_metric("attention_geometry")

    def ours():
        found = metric.compute(attentions=[layers], answer_spans=[(10, 13)])
        return [found[name][0] for name in FEATURES]

    yield {"ours": ours, "torch": lambda: eager_features(layers, in_answer)[0].tolist()}


@contextmanager
def pair_loss(size, _folder):
    import torch

    from tests.twins import literal_pair_loss

    torch.manual_seed(0)
    first, second = (torch.randn(16, size, 2048, requires_grad=True) for _ in range(2))
    subspace = torch.linalg.qr(torch.randn(16, 2048, 8)).Q, torch.randn(16, 2048)

    def with_gradients(function):
        loss = function(first, second, *subspace).mean()
        torch.autograd.grad(loss, (first, second))
        return loss.item()

    yield {
        "ours": lambda: with_gradients(aura_qa.pair_loss),
        "literal": lambda: with_gradients(literal_pair_loss),
    }


@contextmanager
def survey(size, _folder):
    import pandas as pd
    from scikit_posthocs import posthoc_dunn
    from scipy.stats import kruskal

    from goemotions_audit.survey_score import survey_statistics

    rows = [
        {"id": str(row // 6), "label": str(row // 6 % 9), "version": ("ca", "cam")[row % 2]}
        | {"rater": str(row % 50), "rating": rating}
        for row, rating in enumerate(np.random.default_rng(0).integers(1, 6, size).tolist())
    ]

    def with_pandas():
        groups = pd.DataFrame(rows).groupby(["label", "version"])["rating"]
        groups.agg(["size", "mean", "std", "median"])
        samples = [ratings.to_numpy() for _, ratings in groups]
        posthoc_dunn(samples, p_adjust="fdr_bh")
        return kruskal(*samples).statistic

    yield {"ours": lambda: survey_statistics(rows)["kruskal_wallis"]["h"], "pandas": with_pandas}
