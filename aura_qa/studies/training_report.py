"""The report of a training run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from datasets import Dataset

from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import format_percent
from aura_qa.data.qa import describe_counts
from aura_qa.reading.report import (
    INTERVAL_NOTE,
    SCORE_TITLES,
    exact_match_plot,
    example_rows,
    score_cells,
    slices,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVES = {
    "answer_loss": "Answer cross-entropy",
    "pair_loss": "Pair loss",
    "pair_ratio": "Pair loss / unrelated passages",
}


def training_report(model: str, results: Mapping[str, Any], rows: Dataset) -> Report:
    readers = {"before": results["before"], "after": results["after"]}
    scores = [(name, *score_cells(metrics)) for name, metrics in readers.items()]
    scores.append(("change", *(format_percent(x, signed=True) for x in results["change"].values())))
    examples = [
        (row["question"], " | ".join(row["answers"]), row["prediction_before"], row["prediction"])
        for row in example_rows(rows)
    ]
    return Report(
        f"Training {model}",
        _summary(results),
        [
            Table("Held-out scores", ("", *SCORE_TITLES.values()), scores, INTERVAL_NOTE),
            *(
                exact_match_plot(by, readers)
                for by in ("emotion", "tone")
                if slices(results["after"], by)
            ),
            loss_curves(results["history"]),
            Table(
                "Random held-out rows", ("Question", "Gold answers", "Before", "After"), examples
            ),
        ],
    )


def _summary(results: Mapping[str, Any]) -> list[str]:
    before, after = results["before"], results["after"]
    lines = [
        f"Trained the {results['arm']} arm on {results['questions']:,} questions for "
        f"{results['steps']:,} of {results['planned_steps']:,} steps, and kept step "
        f"{results['kept_step']:,}.",
        f"Exact match on {after['scored']:,} held-out rows went from {before['exact_match']:.1%} "
        f"to {after['exact_match']:.1%}.",
    ]
    ratios = {
        log["step"]: log["eval_pair_ratio"]
        for log in results["history"]
        if "eval_pair_ratio" in log
    }
    if {0, results["kept_step"]} <= ratios.keys():
        lines.append(
            "On validation passages, the pair loss divided by the loss on unrelated passages went "
            f"from {ratios[0]:.3f} to {ratios[results['kept_step']]:.3f} (lower is steadier)."
        )
    if results["rows_also_in_test"]:
        lines.append(
            f"Left out {results['rows_also_in_test']:,} training rows that have a test passage."
        )
    if results["row_counts"]:
        lines.append(
            f"Training rows, counting each tone: {describe_counts(results['row_counts'])}."
        )
    if after["skipped"]:
        lines.append(f"Not scored: {describe_counts(after['skipped'])}.")
    return lines


def loss_curves(history: list[dict[str, float]]) -> Plot:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(_CURVES))
        for axes, (name, title) in zip(panels, _CURVES.items(), strict=True):
            for key, style, label in (
                (name, "-", "training"),
                (f"eval_{name}", "o--", "validation"),
            ):
                logs = [log for log in history if key in log]
                axes.plot(
                    [log["step"] for log in logs], [log[key] for log in logs], style, label=label
                )
            axes.set(title=title, xlabel="Step")
            axes.set_ylim(bottom=0)
        panels[0].legend()

    return Plot(
        "Loss terms",
        draw,
        "A model can shrink the pair loss by making all passages alike. The ratio falls only if "
        "the tones of one passage come closer than unrelated passages do.",
        size=(9, 2.8),
    )
