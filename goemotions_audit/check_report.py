"""What a check found: the review queue, the rates by label and the report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.sheets import write_sheet
from aura_qa.core.statistics import format_percent
from aura_qa.data.qa import describe_counts
from goemotions_audit.checking import JUDGED
from goemotions_audit.judging import absent_share
from goemotions_audit.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUEUE_FILE = "review.csv"
_QUEUE_COLUMNS = ("rank", "id", "text", "labels", "unsupported", "suggested", "suspicion", "status")
_SHOWN_ROWS, _TERMINAL_ROWS, _TERMINAL_CHARACTERS = 100, 8, 60

Results = Mapping[str, Any]


def review_queue(rows: Sequence[Row]) -> list[Row]:
    """Every row, the most suspicious first and those without a score last."""
    ranked = sorted(rows, key=lambda row: (row["suspicion"] is None, -(row["suspicion"] or 0)))
    return [
        {
            **row,
            "rank": rank,
            "labels": ", ".join(row["labels"]),
            "unsupported": ", ".join(label for label, said in _verdicts(row) if said == "no"),
            "suggested": _other_label(row) or "",
        }
        for rank, row in enumerate(ranked, 1)
    ]


def write_queue(folder: Path, queue: Sequence[Row]) -> None:
    rows = ([row[name] for name in _QUEUE_COLUMNS] for row in queue)
    write_sheet(folder / QUEUE_FILE, _QUEUE_COLUMNS, rows)


def check_results(rows: Sequence[Row]) -> dict[str, Any]:
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    suggested: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for label, said in _verdicts(row):
            failed = said == "unknown" and row["status"] != JUDGED
            verdicts[label][row["status"] if failed else said] += 1
            if said == "no" and (other := _other_label(row)):
                suggested[label][other] += 1
    contexts = [row["context"] for row in rows]
    return {
        "rows": len(rows),
        "judge": rows[0]["judge"],
        "flagged": contexts.count("absent"),
        "flagged_share": absent_share(rows, contexts),
        "no_verdict": Counter(
            "neither_yes_nor_no" if row["status"] == JUDGED else row["status"]
            for row in rows
            if row["context"] in (None, "unknown")
        ),
        "per_label": {
            label: {
                "rows": counts.total(),
                "verdicts": counts,
                "unsupported_share": counts["no"] / n
                if (n := counts["yes"] + counts["no"])
                else None,
                "suggested": dict(suggested[label].most_common(3)),
            }
            for label, counts in sorted(verdicts.items())
        },
    }


def check_report(results: Results, queue: Sequence[Row], folder: Path) -> Report:
    summary = [f"The judge ({results['judge']}) gave no verdict on any row; name another."]
    if share := results["flagged_share"]:
        summary = [
            f"{results['flagged']:,} of {results['rows']:,} rows have a label that the judge "
            f"({results['judge']}) finds unsupported: {format_percent(share)} percent.",
            f"Review them from the top of {folder / QUEUE_FILE}. A flag is a model's opinion.",
        ]
    if results["no_verdict"]:
        summary.append(f"Rows without a verdict: {describe_counts(results['no_verdict'])}.")
    scored = [row for row in queue if row["suspicion"] is not None][:_SHOWN_ROWS]
    cells = [
        (row["suspicion"], row["labels"], row["suggested"] or None, row["text"]) for row in scored
    ]
    brief = [(*row[:-1], _one_line(row[-1])) for row in cells[:_TERMINAL_ROWS]]
    header = ("Suspicion", "Labels", "Suggested", "Text")
    return Report(
        "Label check",
        summary,
        [
            Table("Most suspicious", header, brief),
            _label_table(results["per_label"]),
            _suspicion_plot([row["suspicion"] for row in queue if row["suspicion"] is not None]),
            Table("Review queue", header, cells, f"The first {len(cells)} rows of {QUEUE_FILE}."),
        ],
    )


def _verdicts(row: Row) -> list[tuple[str, str]]:
    return list(zip(row["labels"], row["verdicts"], strict=True)) if row["verdicts"] else []


def _other_label(row: Row) -> str | None:
    return None if row["suggested"] in row["labels"] else row["suggested"]


def _one_line(text: str) -> str:
    """Short, and without the control characters that a terminal would obey."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return line if len(line) <= _TERMINAL_CHARACTERS else f"{line[: _TERMINAL_CHARACTERS - 3]}..."


def _label_table(per_label: Results) -> Table:
    ranked = sorted(per_label.items(), key=lambda item: -(item[1]["unsupported_share"] or 0))
    rows = [
        (
            label,
            part["rows"],
            part["verdicts"]["no"],
            None if part["unsupported_share"] is None else f"{part['unsupported_share']:.1%}",
            ", ".join(f"{name} ({count:,})" for name, count in part["suggested"].items()) or None,
        )
        for label, part in ranked
    ]
    header = ("Label", "Rows", "Unsupported", "Share", "Suggested in its place")
    return Table("By label", header, rows, "Shares are of the rows with a verdict of yes or no.")


def _suspicion_plot(values: Sequence[float]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.hist(values, bins=40, range=(0, 1))
        axes.set(xlabel="Suspicion", ylabel="Rows")

    return Plot("Spread of suspicion", draw, size=(8, 2.2))
