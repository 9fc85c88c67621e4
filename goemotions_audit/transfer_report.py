"""The report of a transfer run: the paper's Figure 2 and Table IV, and the controls."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aura_qa.core.report import Plot, Report, Table
from goemotions_audit.config_names import KINDS, RS, split_config

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metrics = Mapping[str, Any]

_SENTIMENTS = {"negative", "neutral", "positive"}
_SPREAD_NOTE = "Macro-F1 in percent: the mean and standard deviation over the folds' models."
_CHANGE_NOTE = (
    "Points of macro-F1, fold by fold. The folds share most of their training rows, so another "
    "sample of rows could move a difference by more than this standard deviation."
)


def transfer_report(metrics: Metrics, model: str) -> Report:
    tasks: dict[str, list[str]] = {"Emotion": [], "Sentiment": []}
    for name, external in metrics["external"].items():
        tasks["Sentiment" if set(external["label_map"]) <= _SENTIMENTS else "Emotion"].append(name)
    tasks = {task: names for task, names in tasks.items() if names}
    blocks: list[Table | Plot] = []
    for task, names in tasks.items():
        blocks.append(_score_table(metrics, task, names))
        if task == "Emotion":
            blocks += score_plots(metrics, names)
        if metrics["comparisons"]:
            blocks.append(_change_table(metrics, task, names))
    task, names = next(iter(tasks.items()))
    summary = [_finding(comparison, names) for comparison in metrics["comparisons"]]
    if summary:
        summary.insert(0, f"Macro-F1 averaged over {len(names)} {task.lower()} set(s), in points:")
    if unlearnt := [name for name in metrics["external"] if _is_at_floor(metrics, name)]:
        summary.append(
            f"On {', '.join(unlearnt)}, no model beats always giving the commonest label, so "
            "differences there mean little. Train on more rows or for more epochs."
        )
    counts = metrics["modified_rows"].items()
    if changed := [f"{x} {n:,} of {metrics['training_rows'][x]:,}" for x, n in counts if n]:
        summary.append(f"Rows with added text: {', '.join(changed)}.")
    summary += [
        f"No training row stands for {', '.join(external['untrained'])} in {name}."
        for name, external in metrics["external"].items()
        if external["untrained"]
    ]
    if metrics["left_out"]:
        summary.append(f"Left out: {', '.join(metrics['left_out'])}.")
    return Report(
        f"Zero-shot transfer with {model}",
        summary or ["These sets have no baseline among them, so nothing is compared."],
        [*blocks, *_input_tables(metrics)],
    )


def score_plots(metrics: Metrics, externals: Sequence[str]) -> list[Plot]:
    """One chart for each LLM's sets, with the random sample in all of them."""
    by_llm: dict[str | None, list[str]] = {}
    for name in metrics["macro_f1"]:
        by_llm.setdefault(split_config(name)[0], []).append(name)
    shared = by_llm.pop(None, [])
    if not by_llm:
        return [_score_plot(metrics, "Macro-F1", shared, externals)]
    return [
        _score_plot(metrics, f"Macro-F1 with context by {llm}", shared + names, externals)
        for llm, names in by_llm.items()
    ]


def _score_plot(metrics: Metrics, title: str, sets: list[str], externals: Sequence[str]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        places, width = np.arange(len(externals)), 0.8 / len(sets)
        for number, name in enumerate(sets):
            scores = [metrics["macro_f1"][name][external] for external in externals]
            axes.bar(
                places - 0.4 + (number + 0.5) * width,
                [100 * score["mean"] for score in scores],
                width,
                yerr=[100 * score["std"] for score in scores],
                error_kw={"linewidth": 0.8},
                label=split_config(name)[1],
            )
        floors = [100 * metrics["external"][name]["majority_macro_f1"] for name in externals]
        axes.hlines(
            floors, places - 0.45, places + 0.45, "black", "dotted", label="commonest label"
        )
        axes.set_xticks(places, list(externals))
        axes.set_ylabel("Macro-F1 (%)")
        figure.legend(loc="outside right upper")

    return Plot(title, draw, _SPREAD_NOTE)


def _score_table(metrics: Metrics, task: str, externals: Sequence[str]) -> Table:
    rows = [
        (name, *(_points(scores[external]) for external in externals))
        for name, scores in metrics["macro_f1"].items()
    ]
    floors = (f"{100 * metrics['external'][name]['majority_macro_f1']:.1f}" for name in externals)
    rows.append(("(commonest label)", *floors))
    return Table(f"{task} macro-F1", ("Trained on", *externals), rows, _SPREAD_NOTE)


def _change_table(metrics: Metrics, task: str, externals: Sequence[str]) -> Table:
    rows = [
        (_pair(one), *(_points(one["difference"][name], "+.1f") for name in externals))
        for one in metrics["comparisons"]
    ]
    return Table(f"{task} differences", ("Comparison", *externals), rows, _CHANGE_NOTE)


def _finding(comparison: Metrics, externals: Sequence[str]) -> str:
    changes = np.mean([comparison["difference"][name]["folds"] for name in externals], 0)
    change = _points({"mean": changes.mean(), "std": changes.std(ddof=1)}, "+.1f")
    return (
        f"{_pair(comparison)}: {change}, higher in {(changes > 0).sum()} of {len(changes)} folds."
    )


def _is_at_floor(metrics: Metrics, external: str) -> bool:
    best = max(max(scores[external]["folds"]) for scores in metrics["macro_f1"].values())
    return bool(best <= metrics["external"][external]["majority_macro_f1"])


def _pair(comparison: Metrics) -> str:
    return f"{comparison['set']} minus {split_config(comparison['baseline'])[1]}"


def _points(spread: Metrics, form: str = ".1f") -> str:
    return f"{100 * spread['mean']:{form}}\xa0±\xa0{100 * spread['std']:.1f}"


def _input_tables(metrics: Metrics) -> list[Table]:
    training = []
    for name, rows in metrics["training_rows"].items():
        llm, kind = split_config(name)
        training.append((name, rows, KINDS[kind] if llm or kind == RS else ""))
    external = [
        (name, one["rows"], "\n".join(f"{k}: {', '.join(v)}" for k, v in one["label_map"].items()))
        for name, one in metrics["external"].items()
    ]
    tables = [
        Table("Training sets", ("Set", "Rows", "What it is"), training),
        Table("External sets", ("Set", "Rows", "Label map"), external),
        Table("Left out", ("What", "Why"), list(metrics["left_out"].items())),
    ]
    return [table for table in tables if table.rows]
