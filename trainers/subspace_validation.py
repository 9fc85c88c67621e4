"""Does a subspace hold tone, and little else, on passages that it was not fitted to?"""

import numpy as np
import torch
from datasets import Dataset
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from tqdm.auto import trange

from aura_qa.core.errors import InputError
from aura_qa.models.loading import Model, Tokenizer
from aura_qa.reading.prompt import QAPrompt
from aura_qa.trainers.subspace import EmotionSubspace
from aura_qa.trainers.tone_states import ToneStates, tone_states

Matrix = NDArray[np.float64]

_FOLDS = 5
_PASSAGES = 64


def validate_subspace(
    subspace: EmotionSubspace,
    model: Model,
    tokenizer: Tokenizer,
    variants: Dataset,
    *,
    prompt: str | None = None,
    seed: int = 0,
) -> Dataset:
    """A row of measures per layer, from up to 64 held-out passages or those of another corpus."""
    subspace.require_model(model)
    found = tone_states(
        model,
        QAPrompt(tokenizer, prompt),
        variants,
        site=subspace.site,
        layers=subspace.layers,
        passages=_PASSAGES,
        seed=seed,
    )
    # NumPy and SciPy each bring a pool of threads, and on small probes the two fight for cores.
    with threadpool_limits(1, "blas"):
        return measure_subspace(subspace, found, seed)


def measure_subspace(subspace: EmotionSubspace, found: ToneStates, seed: int = 0) -> Dataset:
    if len(set(found.groups)) < 2:
        raise InputError("Validating a subspace needs two or more held-out passages; add data.")
    random = np.random.default_rng(seed)
    names = found.tone_names
    tone_of_row = list(map(names.index, found.tones))
    shared = [tone for tone in names if tone in subspace.tones]
    all_shifts = _array(found.tone_shifts())
    all_sources = found.source_means() - found.states.mean(1, keepdim=True)
    rows = []
    for index in trange(len(subspace.layers), desc="Validating", unit="layer", leave=False):
        basis, shifts = _array(subspace.basis[index]), all_shifts[index]
        states = _array(found.states[index] - found.states[index].mean(0))
        inside, centroids = states @ basis, shifts @ basis
        anywhere = np.linalg.qr(random.standard_normal(basis.shape))[0]
        fitted = _array(subspace.centroids[index])[list(map(subspace.tones.index, shared))]
        rows.append(
            {
                "layer": subspace.layers[index],
                "probe_inside": _probe(inside, found),
                "probe_complement": _probe(states - inside @ basis.T, found),
                "probe_random": _probe(states @ anywhere, found),
                "probe_chance": max(map(found.tones.count, names)) / len(found.tones),
                "shift_captured": _share(centroids, shifts),
                "tone_variance": _share(centroids[tone_of_row], inside),
                "source_variance": _share(_array(all_sources[index]) @ basis, inside),
                "length_correlation": _strongest_correlation(inside, found.lengths),
                **compare_centroids(fitted, centroids[list(map(names.index, shared))]),
            }
        )
    return Dataset.from_list(rows)


def compare_centroids(first: Matrix, second: Matrix) -> dict[str, float]:
    """How alike two corpora arrange the same tones, after centring and scaling each to unit size.

    Perfect agreement gives a cosine and a distortion of 1, and a stress and an MSE of 0.
    """
    if len(first) < 2:
        return dict.fromkeys(("centroid_cosine", "stress", "distortion", "mse"), np.nan)
    first, second = _standard_layout(first), _standard_layout(second)
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    ratios = pdist(second) / pdist(first)
    return {
        "centroid_cosine": float(np.mean((first * second).sum(1) / norms)),
        "stress": _share(pdist(second) - pdist(first), pdist(first)) ** 0.5,
        "distortion": float(np.maximum(ratios, 1 / ratios).mean()),
        "mse": float(np.square(first - second).sum(1).mean()),
    }


def _standard_layout(points: Matrix) -> Matrix:
    points = points - points.mean(0)
    return np.asarray(points / np.square(points).sum(1).mean() ** 0.5)


def _probe(features: Matrix, found: ToneStates) -> float:
    """The accuracy of a linear classifier of tone, on groups that it did not see."""
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    folds = GroupKFold(min(_FOLDS, len(set(found.groups))))
    guesses = cross_val_predict(probe, features, found.tones, groups=found.groups, cv=folds)
    return float(np.mean(guesses == np.array(found.tones)))


def _strongest_correlation(inside: Matrix, lengths: list[int]) -> float:
    if len(set(lengths)) < 2:
        return 0.0
    return float(np.abs(np.corrcoef(inside.T, lengths)[-1, :-1]).max())


def _share(part: Matrix, whole: Matrix) -> float:
    return float(np.square(part).sum() / np.square(whole).sum())


def _array(tensor: torch.Tensor) -> Matrix:
    return tensor.double().numpy()
