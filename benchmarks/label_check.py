"""How well the default label check finds planted errors, beside cleanlab.

python -m benchmarks.label_check [--data NAME ...] [--noise KIND ...]
"""

import argparse
import itertools
import time

import numpy as np
import torch
from datasets import Dataset
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from transformers import AutoModel

from aura_qa import load_labelled
from aura_qa.models.generation import length_batches, tokens_a_pass
from aura_qa.models.loading import evaluating, load_model
from benchmarks.measuring import show
from goemotions_audit import check_labels
from goemotions_audit.out_of_fold import ENCODER

SHARE_REPLACED = 0.1
# For GoEmotions, its Ekman groups, with disgust and neutral joined to the nearest one.
LOOK_ALIKES = {
    "goemotions": [
        "anger annoyance disapproval disgust",
        "fear nervousness",
        "admiration amusement approval caring desire excitement gratitude joy love optimism pride "
        "relief",
        "disappointment embarrassment grief remorse sadness",
        "confusion curiosity neutral realization surprise",
    ],
    "tweeteval_emotion": ["anger sadness", "joy optimism"],
}
NOISES = ("uniform", "frequency", "look-alike")


def with_noise(labels, data, noise, seed):
    """The labels with a tenth replaced, each by a different one."""
    random = np.random.default_rng(seed)
    alike = {label: group.split() for group in LOOK_ALIKES[data] for label in group.split()}
    noisy = labels.copy()
    for row in random.choice(len(labels), round(SHARE_REPLACED * len(labels)), replace=False):
        pools = {"uniform": list(alike), "frequency": labels, "look-alike": alike[labels[row]]}
        pool = np.asarray(pools[noise])
        noisy[row] = random.choice(pool[pool != labels[row]])
    return noisy


def sentence_embeddings(texts):
    """Mean-pooled and normalised, in batches of similar length, as sentence-transformers does."""
    model, tokenizer = load_model(ENCODER, auto_class=AutoModel)
    embeddings = torch.empty(len(texts), model.config.hidden_size)
    lengths = [*map(len, tokenizer(texts, truncation=True).input_ids)]
    with evaluating(model):
        for batch in length_batches(lengths, tokens_a_pass(model)):
            inputs = tokenizer(
                [texts[row] for row in batch], padding=True, truncation=True, return_tensors="pt"
            ).to(model.device)
            states = model(**inputs).last_hidden_state * inputs.attention_mask[..., None]
            embeddings[batch] = torch.nn.functional.normalize(states.sum(1)).float().cpu()
    return embeddings.numpy()


def cleanlab_suspicions(embeddings, labels):
    """One ranking for each of 15 settings. The first has every default."""
    from cleanlab.rank import get_label_quality_scores

    codes = np.unique(labels, return_inverse=True)[1]
    scorings = [
        *itertools.product(("self_confidence", "normalized_margin"), (False, True)),
        ("confidence_weighted_entropy", False),
    ]
    for strength in (1, 3, 10):
        classifier = LogisticRegression(alpha=1 / strength, max_iter=400)
        chances = cross_val_predict(classifier, embeddings, codes, cv=5, method="predict_proba")
        for method, adjust in scorings:
            yield -get_label_quality_scores(codes, chances, method=method, adjust_pred_probs=adjust)


def lead(wrong, ours, theirs):
    """Our average precision minus theirs, with a 95% interval that resamples rows."""
    draws = np.random.default_rng(0).integers(len(wrong), size=(200, len(wrong)))
    gaps = [
        average_precision_score(wrong[rows], ours[rows])
        - average_precision_score(wrong[rows], theirs[rows])
        for rows in [slice(None), *draws]
    ]
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(gaps[0], *np.quantile(gaps[1:], [0.025, 0.975]))


def compare(data, noises, limit, seed):
    rows = [row for row in load_labelled(data, split="train").to_list() if len(row["labels"]) == 1]
    texts = [row["text"] for row in rows[:limit]]
    labels = np.array([row["labels"][0] for row in rows[:limit]])
    start = time.perf_counter()
    embeddings = sentence_embeddings(texts)
    embedding_seconds = time.perf_counter() - start
    table = []
    for noise in noises:
        noisy = with_noise(labels, data, noise, seed)
        wrong = noisy != labels
        start = time.perf_counter()
        checked = check_labels(Dataset.from_dict({"text": texts, "label": noisy.tolist()}))
        middle = time.perf_counter()
        rankings = cleanlab_suspicions(embeddings, noisy)
        default = next(rankings)
        seconds = (middle - start, time.perf_counter() - middle + embedding_seconds)
        ours = np.array(checked.to_dict()["suspicion"])
        best = max([default, *rankings], key=lambda one: average_precision_score(wrong, one))
        precisions = [average_precision_score(wrong, one) for one in (ours, default, best)]
        table.append((noise, *precisions, lead(wrong, ours, best), *map(round, seconds)))
    header = ("Noise", "aura-qa", "cleanlab", "cleanlab, best of 15", "Lead over the best")
    show(
        f"Average precision on {len(texts):,} rows of {data}",
        (*header, "Seconds: aura-qa", "cleanlab"),
        table,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=LOOK_ALIKES, default=list(LOOK_ALIKES))
    parser.add_argument("--noise", nargs="+", choices=NOISES, default=NOISES)
    parser.add_argument("--limit", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    for data in flags.data:
        compare(data, flags.noise, flags.limit, flags.seed)


if __name__ == "__main__":
    main()
