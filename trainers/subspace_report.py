"""The report of a subspace's validation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from datasets import Dataset

from aura_qa.core.report import Plot, Report, Table
from aura_qa.trainers.subspace import EmotionSubspace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {
    "probe_inside": "Tone probe inside the subspace",
    "probe_complement": "Tone probe in its complement",
    "probe_random": "Tone probe in a random subspace",
    "probe_chance": "Tone probe by chance",
    "shift_captured": "Share of the tone shift captured",
    "tone_variance": "Variance inside due to tone",
    "source_variance": "Variance inside due to the passage",
    "length_correlation": "Strongest correlation with length",
    "centroid_cosine": "Centroid cosine with the fitted tones",
    "stress": "Stress",
    "distortion": "Distortion",
    "mse": "Mean squared error",
}
_PANELS = {"Accuracy": list(_MEASURES)[:4], "Share": list(_MEASURES)[4:7]}


def layer_means(measures: Dataset) -> dict[str, float]:
    return {name: float(np.mean(measures.to_dict()[name])) for name in _MEASURES}


def subspace_report(subspace: EmotionSubspace, corpora: Mapping[str, Dataset]) -> Report:
    """`corpora` maps a name to its validation rows. The first is the held-out part."""
    means = [layer_means(measures) for measures in corpora.values()]
    held_out, by_layer = means[0], next(iter(corpora.values())).to_dict()

    def draw(figure: Figure) -> None:
        for axes, (label, names) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
            for name in names:
                axes.plot(by_layer["layer"], by_layer[name], ".-", label=_MEASURES[name])
            axes.set(xlabel="Layer", ylabel=label, ylim=(0, 1.02))
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2))

    return Report(
        f"Emotion subspace of {subspace.model}",
        [
            f"{subspace.rank} directions ({subspace.estimator}) at the {subspace.site} output of "
            f"{len(subspace.layers)} layers hold {held_out['shift_captured']:.0%} of the tone "
            "shift in held-out passages.",
            f"A probe reads the tone from them {held_out['probe_inside']:.0%} of the time, against "
            f"{held_out['probe_random']:.0%} from as many random directions and "
            f"{held_out['probe_chance']:.0%} by chance.",
        ],
        [
            Table(
                "Means over layers",
                ("Measure", *corpora),
                [(title, *(one[name] for one in means)) for name, title in _MEASURES.items()],
            ),
            Plot("Held-out passages, by layer", draw, size=(9, 4)),
        ],
    )
