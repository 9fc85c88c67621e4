"""`evaluate_transfer`: train on each set's folds, and score the models on other datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from datasets import Dataset
from numpy.typing import NDArray
from torch import Tensor

from aura_qa.core.hashing import digest
from aura_qa.core.journal import map_batches
from aura_qa.metrics.label_maps import LabelMap
from aura_qa.metrics.mapped_scores import f1_scores, mapped_f1
from aura_qa.trainers.classifier import ClassifierConfig, ClassifierTrainer
from aura_qa.trainers.classifier_encoder import MEMORY_BUDGET, FrozenEncoder
from aura_qa.trainers.classifier_targets import assign_folds, label_matrix
from goemotions_audit.config_names import RS, split_config
from goemotions_audit.rows import Row
from goemotions_audit.transfer_sets import (
    ENCODER,
    Against,
    ExternalSet,
    TransferSets,
    Variants,
    load_transfer_sets,
)

# Each kind of set, and the kinds that it is compared with.
_BASELINES = {
    "ca": (RS,),
    "cam": ("ca", "cam-blind"),
    "rsm": (RS,),
    "mm": (RS,),
    "cam-alone": ("ca",),
    "cam-blind": ("ca",),
}

FoldScores = Mapping[str, Mapping[str, NDArray[np.float64]]]


@dataclass(frozen=True)
class TransferResult:
    """`rows` has the F1 scores of each training `set`, `fold` and `external` set.

    `metrics` has `macro_f1[set][external]` and `comparisons` between sets, each as the `mean`,
    `std` and values of the `folds`. `training_rows`, `external` and `left_out` describe the data.
    """

    metrics: dict[str, Any]
    rows: Dataset


def evaluate_transfer(
    variants: Variants,
    against: Against | None = None,
    *,
    model: str | Path = ENCODER,
    label_map: str | LabelMap | None = None,
    data_dir: str | Path | None = None,
    folds: int = 5,
    epochs: int = 20,
    limit: int | None = None,
    seed: int = 0,
    cache: Path | None = None,
) -> TransferResult:
    """Zero-shot F1 of classifiers trained on `variants`: a build's folder, or datasets by name.

    `against` lists external sets as `name`, `name:split` or a path, or maps names to datasets. It
    defaults to those of the paper that load. `limit` samples every set. With a `cache` folder,
    later calls reuse the encoded texts and the finished folds.
    """
    config = ClassifierConfig(epochs=epochs, seed=seed)
    sets = load_transfer_sets(
        variants,
        against,
        label_map=label_map,
        loading={"data_dir": data_dir},
        folds=folds,
        limit=limit,
        seed=seed,
    )
    return run_transfer(sets, model, config, folds, cache)


def run_transfer(
    sets: TransferSets, model: str | Path, config: ClassifierConfig, folds: int, cache: Path | None
) -> TransferResult:
    jobs = {}
    for name, rows in sets.training.items():
        fold_of = assign_folds([row["group"] for row in rows], folds, config.seed)
        for fold in range(folds):
            jobs[name, fold] = [rows[row] for row in np.flatnonzero(fold_of != fold)]
    scores = _train_and_score(sets, list(jobs.values()), FrozenEncoder.load(model), config, cache)
    records = [
        {"set": name, "fold": fold, "external": external, **found}
        for (name, fold), by_external in zip(jobs, scores, strict=True)
        for external, found in by_external.items()
    ]
    by_fold = {
        name: {external: np.zeros(folds) for external in sets.external} for name in sets.training
    }
    for record in records:
        by_fold[record["set"]][record["external"]][record["fold"]] = record["macro_f1"]
        record["per_label"] = [{"label": k, "f1": f1} for k, f1 in record["per_label"].items()]
    metrics = {
        "macro_f1": {
            name: {external: _spread(values) for external, values in found.items()}
            for name, found in by_fold.items()
        },
        "comparisons": compare_sets(by_fold),
        "training_rows": {name: len(rows) for name, rows in sets.training.items()},
        "modified_rows": {
            name: sum(row["text"] != row["original"] for row in rows)
            for name, rows in sets.training.items()
        },
        "external": {name: _describe(external) for name, external in sets.external.items()},
        "left_out": sets.left_out,
    }
    return TransferResult(metrics, Dataset.from_list(records))


def compare_sets(scores: FoldScores) -> list[dict[str, Any]]:
    """Fold by fold, each set's macro-F1 minus its baseline's.

    The baseline of sets that are not named like a build's is the first of them.
    """
    comparisons = []
    for name, found in scores.items():
        llm, kind = split_config(name)
        kinds = _BASELINES.get(kind, ()) if llm else ()
        own = [kind if kind == RS else f"{llm}-{kind}" for kind in kinds]
        for baseline in own or list(scores)[:1]:
            if baseline in scores and baseline != name:
                change = {key: _spread(found[key] - scores[baseline][key]) for key in found}
                comparisons.append({"set": name, "baseline": baseline, "difference": change})
    return comparisons


def _train_and_score(
    sets: TransferSets,
    jobs: Sequence[Sequence[Row]],
    encoder: FrozenEncoder,
    config: ClassifierConfig,
    cache: Path | None,
) -> list[dict[str, dict[str, Any]]]:
    """For each list of training rows, its model's scores by external set."""
    budget = MEMORY_BUDGET // (1 + len(sets.external))

    def encode(name: str, texts: list[str]) -> list[Tensor]:
        description = f"Encoding {name}"
        return encoder.encode(texts, cache=cache, memory_budget=budget, description=description)

    external = {name: encode(name, one.texts) for name, one in sets.external.items()}
    states: dict[str, Tensor] = {}
    for name, rows in sets.training.items():
        if new := [row["text"] for row in rows if row["text"] not in states]:
            states |= dict(zip(new, encode(name, new), strict=True))

    def train_and_score(rows: Sequence[Row]) -> list[Any]:
        targets = label_matrix([row["labels"] for row in rows], sets.labels)
        inputs = [states[row["text"]] for row in rows]
        trainer = ClassifierTrainer(encoder, sets.labels, inputs, targets, config)
        trainer.train()
        scores = {
            name: mapped_f1(
                trainer.predict(external[name]), one.references, one.label_map, sets.labels
            )
            for name, one in sets.external.items()
        }
        return [scores]

    journal = cache and cache / digest(
        encoder.revision, asdict(config), sets.labels, sets.external_digest()
    )
    return map_batches(train_and_score, jobs, description="Training and scoring", journal=journal)


def _spread(values: NDArray[np.float64]) -> dict[str, Any]:
    return {
        "mean": float(values.mean()),
        "std": float(values.std(ddof=1)),
        "folds": values.tolist(),
    }


def _describe(external: ExternalSet) -> dict[str, Any]:
    commonest = [mode(external.references)] * len(external.references)
    return {
        "rows": len(external.references),
        "label_map": external.label_map,
        "untrained": external.untrained,
        "majority_macro_f1": f1_scores(commonest, external.references)["macro_f1"],
    }
