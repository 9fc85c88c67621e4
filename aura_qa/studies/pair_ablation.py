"""Appendix F: what one emotion pair at a time gains, and how that goes with its alignment."""

from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from scipy import stats
from torch import Tensor

from aura_qa.models.loading import Model, load_model
from aura_qa.reading.prompt import QAPrompt
from aura_qa.studies.study_plan import Run
from aura_qa.studies.study_results import SCORE, run_rows
from aura_qa.studies.study_runs import STRESS, Study
from aura_qa.studies.training import training_config
from aura_qa.trainers.preparation import tone_variants
from aura_qa.trainers.subspace import EmotionSubspace
from aura_qa.trainers.tone_states import tone_states

_PASSAGES = 32


def pair_results(study: Study) -> list[dict[str, Any]]:
    """A row for each model, training set and pair. Scores are means over the test sets."""
    recipe, found = study.recipe, []
    for model, train in product(recipe.models, recipe.train) if recipe.pairs else ():
        runs = [x for x in recipe.runs() if x.pair and (x.model, x.train) == (model, train)]
        plain = Run(model, train, "plain", recipe.seeds[0])
        baseline = _score(study, plain) if "plain" in recipe.arms else None
        scores = [_score(study, run) for run in runs]
        z_scores = stats.zscore(scores).tolist() if len(set(scores)) > 1 else [0.0] * len(runs)
        found += [
            {"model": model, "train": train, "pair": run.pair, "score": score, "plain": baseline}
            | {"z_gain": z_score, "alignment": alignment}
            for run, score, z_score, alignment in zip(
                runs, scores, z_scores, _alignments(study, runs), strict=True
            )
        ]
    return found


def pair_alignment(
    first: dict[str, Tensor], second: dict[str, Tensor], pair: Sequence[str]
) -> float | None:
    """The cosine of a pair's centroid difference in two corpora, averaged over layers."""
    if not set(pair) <= first.keys() & second.keys():
        return None
    directions = [centroids[pair[0]] - centroids[pair[1]] for centroids in (first, second)]
    return float(torch.cosine_similarity(directions[0], directions[1], dim=-1).mean())


def _score(study: Study, run: Run) -> float:
    sets = (rows for name, rows in run_rows(study, run).items() if name != STRESS)
    return fmean(fmean(row[SCORE] for row in rows) for rows in sets)


def _alignments(study: Study, runs: Sequence[Run]) -> list[float | None]:
    if not study.recipe.reference:
        return [None] * len(runs)
    name, train = runs[0].model, runs[0].train
    args, subspace = training_config(study.recipe.training), study.subspace(name, train)
    model, tokenizer = load_model(name)
    corpora = (
        tone_variants(study.data.train[train], args),
        study.data.parallel[study.recipe.reference],
    )
    own, reference = (
        _centroids(model, QAPrompt(tokenizer, args.prompt), subspace, x) for x in corpora
    )
    return [pair_alignment(own, reference, run.pair) for run in runs]


def _centroids(
    model: Model, prompt: QAPrompt, subspace: EmotionSubspace, rows: Dataset
) -> dict[str, Tensor]:
    """Each tone's mean shift within the subspace, as `(layers, rank)`."""
    where: dict[str, Any] = {"site": subspace.site, "layers": subspace.layers}
    states = tone_states(model, prompt, rows, passages=_PASSAGES, seed=0, **where)
    return dict(
        zip(states.tone_names, (states.tone_shifts() @ subspace.basis).unbind(1), strict=True)
    )
