"""The report of an evaluation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from datasets import Dataset

from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import Estimate, format_percent
from aura_qa.data.qa import describe_counts
from aura_qa.data.tables import Record
from aura_qa.metrics.answers import SCORES
from aura_qa.reading.evaluation import QAResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCORE_TITLES = dict(zip(SCORES, ("Exact match", "F1", "Contains"), strict=True))
INTERVAL_NOTE = "In percent, with 95% intervals that resample whole groups."
_EXAMPLES = 20

Metrics = Mapping[str, Any]


def estimate(metrics: Metrics, score: str) -> Estimate:
    low, high = metrics["intervals"][score]
    return Estimate(mean=metrics[score], low=low, high=high)


def score_cells(metrics: Metrics) -> list[str]:
    return [format_percent(estimate(metrics, score)) for score in SCORES]


def slices(metrics: Metrics, by: str) -> dict[str, Metrics]:
    """The per-`emotion` or per-`tone` metrics; empty if the rows had no such column."""
    return dict(metrics.get(f"per_{by}", {}))


def example_rows(rows: Dataset) -> list[Record]:
    return list(rows.shuffle(seed=0).select(range(min(_EXAMPLES, len(rows)))).to_list())


def exact_match_plot(by: str, readers: Mapping[str, Metrics]) -> Plot:
    """Exact match per emotion or tone, for one reader or several side by side."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        names = list(dict.fromkeys(name for one in readers.values() for name in slices(one, by)))
        for number, (label, metrics) in enumerate(readers.items()):
            shift = 0.2 * (number - (len(readers) - 1) / 2)
            parts = {
                name: estimate(part, "exact_match") for name, part in slices(metrics, by).items()
            }
            places = [names.index(name) + shift for name in parts]
            axes.plot(places, [100 * part["mean"] for part in parts.values()], "o", label=label)
            for place, part in zip(places, parts.values(), strict=True):
                if part["low"] is not None and part["high"] is not None:
                    axes.vlines(place, 100 * part["low"], 100 * part["high"], color=f"C{number}")
        axes.set_xticks(range(len(names)), names)
        axes.set_ylabel("Exact match (%)")
        axes.set_ylim(-1, max(axes.get_ylim()[1], 10))
        if len(readers) > 1:
            figure.legend(loc="outside upper right", ncols=len(readers))

    return Plot(f"Exact match by {by}", draw, INTERVAL_NOTE)


def evaluation_report(result: QAResult, model: str) -> Report:
    metrics = result.metrics
    summary = [
        f"Exact match is {format_percent(estimate(metrics, 'exact_match'))} percent on "
        f"{metrics['scored']:,} rows in {metrics['groups']:,} groups.",
        f"{metrics['contains']:.1%} of replies contain the answer; copying as many words from the "
        f"start of the passage would score {metrics['copy_baseline']:.1%}.",
    ]
    if metrics["skipped"]:
        summary.append(f"Not scored: {describe_counts(metrics['skipped'])}.")
    parts: dict[str, Metrics] = {"all": metrics}
    for by in ("emotion", "tone"):
        parts |= {f"{by}: {name}": part for name, part in slices(metrics, by).items()}
    scores = [(name, part["scored"], *score_cells(part)) for name, part in parts.items()]
    examples = [
        (row["question"], " | ".join(row["answers"]), row["prediction"], row["f1"])
        for row in example_rows(result.rows)
    ]
    unscored = [
        (f"{by}: {name}", describe_counts(counts))
        for by in ("emotion", "tone")
        for name, counts in metrics.get(f"skipped_per_{by}", {}).items()
    ]
    return Report(
        f"Reading accuracy of {model}",
        summary,
        [
            Table("Scores", ("Rows", "Count", *SCORE_TITLES.values()), scores, INTERVAL_NOTE),
            *(
                exact_match_plot(by, {model: metrics})
                for by in ("emotion", "tone")
                if slices(metrics, by)
            ),
            *([Table("Not scored", ("Rows", "Reasons"), unscored)] if unscored else []),
            Table("Random rows", ("Question", "Gold answers", "Reply", "F1"), examples),
        ],
    )
