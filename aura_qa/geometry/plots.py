"""The figures of a geometry report."""

from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from aura_qa.core.report import Plot
from aura_qa.geometry.effects import difference_map
from aura_qa.geometry.prediction import GEOMETRY
from aura_qa.metrics.attention_reductions import MAP_BINS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BEST_FEATURES = 15
# The colour scale always reaches a medium effect, so that small effects look small.
_LEAST_D_RANGE = 0.5
_Z_RANGE = 3
_MAP_GAP = 3


def feature_auc_plot(found: Mapping[str, Any], score: str) -> Plot:
    best = dict(list(found["per_feature"].items())[:_BEST_FEATURES])
    baselines = {name: x["mean"] for name, x in found["scores"].items() if name != GEOMETRY}

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        shown = {"all features": found["scores"][GEOMETRY]} | {
            f"{name} ({'higher' if x['higher_when_correct'] else 'lower'})": x
            for name, x in best.items()
        }
        mean, low, high = ([x[key] for x in shown.values()] for key in ("mean", "low", "high"))
        axes.hlines(list(shown), low, high)
        axes.plot(mean, list(shown), "o")
        for number, (name, auc) in enumerate(baselines.items(), 1):
            axes.axvline(auc, color=f"C{number}", linestyle="--", linewidth=1, label=name)
        axes.invert_yaxis()
        axes.set_xlabel("ROC-AUC")
        figure.legend(loc="outside upper right", ncols=len(baselines))

    note = (
        f"The best {len(best)} of {len(found['per_feature'])} features, each alone, and the way "
        "it lies for right answers. Dashed lines are the baselines. The 95% intervals are not "
        "corrected for picking the best."
    )
    return Plot(f"Single features against {score}", draw, note, (8, 4))


def effect_plot(effects: Mapping[str, Mapping[str, float]], title: str, figure_number: int) -> Plot:
    emotions = list(effects["tokens"])
    columns = ["tokens", *(name for name in effects if name != "tokens")]
    values = np.array([[effects[name][x] for name in columns] for x in emotions], dtype=float)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        reach = np.abs(np.nan_to_num(values)).max(initial=_LEAST_D_RANGE)
        image = axes.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        axes.axvline(0.5, color="black", linewidth=1)
        axes.set_xticks(range(len(columns)), ["length (baseline)", *columns[1:]])
        axes.tick_params("x", labelrotation=90, labelsize=7)
        axes.set_yticks(range(len(emotions)), emotions)
        figure.colorbar(image, label="Cohen's d", pad=0.01)

    note = (
        f"As the paper's Figure {figure_number}: each emotion against all the others, with the "
        "features that vary most across emotions first. The first column is prompt length, which "
        "sways most features."
    )
    return Plot(title, draw, note, (9, 2 + 0.24 * len(emotions)))


def difference_plot(maps: Mapping[str, Any]) -> Plot:
    emotions, step = list(maps), MAP_BINS + _MAP_GAP

    def draw(figure: Figure) -> None:
        # One image, since a subplot for each pair takes seconds with many emotions.
        mosaic = np.full([(len(emotions) - 1) * step] * 2, np.nan)
        for column, row in combinations(range(len(emotions)), 2):
            panel = mosaic[(row - 1) * step :, column * step :][:MAP_BINS, :MAP_BINS]
            panel[:] = difference_map(*(np.array(maps[emotions[x]]) for x in (row, column)))
        axes = figure.subplots()
        image = axes.imshow(
            mosaic, cmap="RdBu_r", vmin=-_Z_RANGE, vmax=_Z_RANGE, interpolation="nearest"
        )
        middles = np.arange(len(emotions) - 1) * step + MAP_BINS / 2
        axes.set_yticks(middles, emotions[1:])
        axes.set_xticks(
            middles, [f"minus {name}" for name in emotions[:-1]], rotation=30, ha="right"
        )
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(image, label="z-score within the row", shrink=0.5)

    note = (
        "As the paper's Figure 5: mean attention of the last four layers, one emotion minus "
        "another. In each panel queries run down and keys across, from the prompt's start to its "
        "end."
    )
    side = min(2.5 + 0.6 * len(emotions), 14)
    return Plot("Attention difference maps", draw, note, (side + 1, side))
