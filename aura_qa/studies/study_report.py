"""The report of a study: the paper's Table 4 with intervals and controls, and Figures 11 and 12."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import correlation
from typing import TYPE_CHECKING, Any

from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import format_percent
from aura_qa.studies.study_results import FLIPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Block = Mapping[str, Any]


def study_report(blocks: Sequence[Block], pairs: Sequence[Block]) -> Report:
    columns = list(next(iter(blocks[0]["arms"].values())))
    titles = ["Flip rate" if name == FLIPS else Path(name).name for name in columns]
    scores = [
        (
            _name(block),
            arm,
            len(found[FLIPS]["seeds"]),
            *(format_percent(found[x]) for x in columns),
        )
        for block in blocks
        for arm, found in block["arms"].items()
    ]
    gaps = [
        (_name(block), arm, *(_change(found[name]) for name in columns))
        for block in blocks
        for arm, found in block["regularized_minus"].items()
    ]
    spread = [
        (
            _name(block),
            arm,
            Path(name).name,
            x["worst"],
            *(f"{100 * x[k]:.1f}" for k in ("score", "gap")),
        )
        for block in blocks
        for arm, found in block["spread"].items()
        for name, x in found.items()
    ]
    trials = [
        (
            _name(block),
            *trial.values(),
            "chosen" if trial["pair_weight"] == block["pair_weight"] else "",
        )
        for block in blocks
        for trial in block["trials"]
    ]
    tables = [
        Table(
            "Exact match by test set",
            ("Trained", "Arm", "Seeds", *titles),
            scores,
            "In percent, averaged over seeds, with 95% intervals that resample groups. The flip "
            "rate is that of the training set's own test questions, under unseen tone phrases.",
        ),
        Table(
            "Regularized minus each other arm",
            ("Trained", "Minus", *titles),
            gaps,
            "In points, paired by question and seed. The 95% intervals cover questions and, with "
            "several seeds, training. After each is the smallest change that it would detect four "
            "times in five. None is corrected for the number of cells.",
        ),
        Table("The worst emotion", ("Trained", "Arm", "Test set", "Worst", "Score", "Gap"), spread),
        Table(
            "Lambda, on validation groups",
            ("Trained", "Lambda", "Answer loss", "Pair ratio", ""),
            trials,
        ),
    ]
    summary = [line for block in blocks for line in _findings(block)]
    plots = [_pair_plot(pairs)] if pairs else []
    if len(aligned := [row for row in pairs if row["alignment"] is not None]) > 1:
        plots.append(_alignment_plot(aligned))
    return Report(
        "Study", summary or ["No arm is compared."], [*(x for x in tables if x.rows), *plots]
    )


def _name(block: Block) -> str:
    return f"{Path(block['model']).name} on {Path(block['train']).name}"


def _change(change: Block) -> str:
    least = "" if change["detectable"] is None else f"; {100 * change['detectable']:.1f}"
    return format_percent(change, signed=True) + least  # type: ignore[arg-type]


def _findings(block: Block) -> list[str]:
    lines = []
    for arm, found in block["regularized_minus"].items():
        sure = {
            name: x["mean"] for name, x in found.items() if (x["low"] or 0) * (x["high"] or 0) > 0
        }
        parts = [
            f"{'the flip rate' if name == FLIPS else Path(name).name} by {100 * mean:+.1f} points"
            for name, mean in sure.items()
        ]
        effect = f"changes {', '.join(parts)}" if parts else "makes no difference that shows"
        lines.append(f"{_name(block)}: against {arm}, regularizing {effect}.")
    return lines


def _by_block(pairs: Sequence[Block]) -> dict[str, list[Block]]:
    found = defaultdict(list)
    for row in pairs:
        found[_name(row)].append(row)
    return found


def _pair_plot(pairs: Sequence[Block]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for number, (name, rows) in enumerate(_by_block(pairs).items()):
            names = ["-".join(row["pair"]) for row in rows]
            axes.plot(names, [100 * row["score"] for row in rows], f"oC{number}", label=name)
            if rows[0]["plain"] is not None:
                axes.axhline(100 * rows[0]["plain"], color=f"C{number}", linestyle="--")
        axes.tick_params(axis="x", rotation=90 if len(names) > 6 else 0)
        axes.set_ylabel("Exact match (%)")
        figure.legend(loc="outside upper right")

    note = "One seed each, averaged over the test sets. Dashes are the plain arm."
    return Plot("Training on one emotion pair", draw, note, size=(9, 3.6))


def _alignment_plot(pairs: Sequence[Block]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, rows in _by_block(pairs).items():
            axes.plot([x["alignment"] for x in rows], [x["z_gain"] for x in rows], "o", label=name)
        axes.set(xlabel="Cosine with the same pair in the reference corpus", ylabel="Gain (z)")
        figure.legend(loc="outside upper right")

    sides = [[row[name] for row in pairs] for name in ("alignment", "z_gain")]
    varies = all(len(set(side)) > 1 for side in sides)
    note = f"Pearson's r is {correlation(*sides):.2f}, over {len(pairs)} runs." if varies else ""
    return Plot("Pair alignment against gain", draw, note)
