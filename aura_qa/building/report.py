"""The report and the card of a build."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets import Dataset

from aura_qa.building.candidates import KEPT
from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import format_percent
from aura_qa.data.qa import describe_counts
from aura_qa.hub_cards.dataset_cards import DEFAULT_CONFIG, write_dataset_card
from aura_qa.reading.report import example_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = Mapping[str, Any]


def build_report(results: Results, rows: Dataset, margin: float) -> Report:
    supply = ("passages", "verified", "confirmed", "wanted", "questions")
    examples = [
        (row["emotion"], row["context"], row["question"], row["answers"][0])
        for row in example_rows(rows)
    ]
    return Report(
        "AURA-QA build",
        _findings(results),
        [
            _emotion_table(results),
            _funnel(results),
            Table(
                "Supply by emotion",
                ("Emotion", "Passages", "Put to the panel", "Confirmed", "Wanted", "Questions"),
                [(name, *(x[one] for one in supply)) for name, x in results["emotions"].items()],
            ),
            _sweep_plot(results, margin),
            Table("Random rows", ("Emotion", "Passage", "Question", "Answer"), examples),
            _book_table(results),
        ],
    )


def write_build_card(
    folder: Path,
    files: Mapping[str, str],
    results: Results,
    settings: Mapping[str, Any],
    name: str,
    is_local_default: bool,
) -> None:
    write_dataset_card(
        folder,
        {DEFAULT_CONFIG: files},
        "aura_qa.md",
        task="question-answering",
        findings=_findings(results),
        tables=[_emotion_table(results), _funnel(results), _book_table(results)],
        figure=_sweep_plot(results, settings["margin"]),
        settings=settings,
        name=name,
        split=next(iter(files)),
        is_local_default=is_local_default,
    )


def _findings(results: Results) -> list[str]:
    used = sum(not book["left_out"] for book in results["books"].values())
    sizes = f" ({describe_counts(results['splits'])})" if results["questions"] else ""
    lines = [
        f"{results['questions']:,} model-written questions{sizes} from {used:,} of "
        f"{len(results['books']):,} books."
    ]
    parts = results["emotions"].items()
    if short := {name: gap for name, x in parts if (gap := x["wanted"] - x["questions"])}:
        lines.append(f"Short of the quota, and not padded: {describe_counts(short)}.")
    if results["closed_book"]:
        lines.append(
            f"Without the passage, the writers answer {format_percent(results['closed_book'])} "
            "percent exactly."
        )
    return lines


def _emotion_table(results: Results) -> Table:
    parts = results["emotions"]
    header = sorted({name for part in parts.values() for name in part["writers"]})
    rows = [
        (
            name,
            part["questions"],
            *(part[one] and f"{part[one]:.1f}" for one in ("passage_words", "question_words")),
            *(part["writers"][writer] for writer in header),
        )
        for name, part in parts.items()
    ]
    return Table(
        "Questions by emotion",
        ("Emotion", "Questions", "Passage words", "Question words", *header),
        rows,
        "Mean lengths, and the questions of each Bloom level and writer.",
    )


def _funnel(results: Results) -> Table:
    counts, books, fates = results["counts"], results["books"].values(), results["candidates"]
    distinct, verified, confirmed = (
        sum(part[name] for part in results["emotions"].values())
        for name in ("passages", "verified", "confirmed")
    )
    stages = [
        ("Books", len(books), sum(not book["left_out"] for book in books), "not English prose"),
        ("Sentences", counts["sentences"], counts["clear_sentences"], "low margin"),
        ("Clear sentences", counts["clear_sentences"], counts["passage_sentences"], "length"),
        ("Passages", counts["passages"], distinct, "near-duplicates"),
        ("Distinct passages", distinct, verified, "no open quota needed them"),
        ("Passages put to the panel", verified, confirmed, "not unanimous"),
        (
            "Candidate questions",
            fates.total(),
            fates[KEPT],
            describe_counts({name: count for name, count in fates.most_common() if name != KEPT}),
        ),
    ]
    return Table("What each stage dropped", ("Stage", "In", "Out", "Dropped for"), stages)


def _book_table(results: Results) -> Table:
    rows = [
        (
            *(name, book["title"], book["author"], book.get("passages")),
            book["left_out"] or results["book_splits"].get(name),
        )
        for name, book in results["books"].items()
    ]
    most = 200
    note = f"The first {most} of {len(rows):,}." if len(rows) > most else ""
    header = ("Book", "Title", "Author", "Passages", "Split, or why left out")
    return Table("Books", header, rows[:most], note)


def _sweep_plot(results: Results, margin: float) -> Plot:
    def draw(figure: Figure) -> None:
        points = results["sweep"]
        margins = [point["margin"] for point in points]
        left, right = figure.subplots(1, 2)
        for emotion in results["emotions"]:
            left.plot(margins, [point["passages"][emotion] for point in points], label=emotion)
        means = [sum(point["passages"].values()) / len(point["passages"]) for point in points]
        left.plot(margins, means, "k--", label="mean")
        left.set_yscale("symlog", linthresh=10)
        left.set(ylabel="Passages", ylim=(0, None))
        left.yaxis.set_major_formatter("{x:,.0f}")
        right.plot(margins, [point["mean_confidence"] for point in points], "k.-")
        right.set_ylabel("Mean confidence")
        for axes in (left, right):
            axes.axvline(margin, color="grey", linewidth=0.8)
            axes.set_xlabel("Margin")
        figure.legend(loc="outside left center")

    note = "A higher margin gives fewer and clearer passages. The grey line is this build's."
    return Plot("Margin sweep", draw, note, size=(9, 3.2))
