"""The report of a stress test: the verdict, the evidence, and the flipped answers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import format_percent
from aura_qa.data.qa import describe_counts
from aura_qa.reading.evaluation import QAResult
from aura_qa.reading.floors import CORRECT_FROM
from aura_qa.reading.report import SCORE_TITLES
from aura_qa.studies.tone_effects import CONTROL, LEAST_GROUPS, by_tone, flips

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metrics = Mapping[str, Any]

_MOST_FLIPS = 1000
_NOTE = (
    "In percent. Changes are paired, and their intervals treat a group as one draw and hold for "
    "all tones together at 95%. A flip is an answer that turns right or wrong."
)


def stress_report(
    results: Mapping[str, QAResult], rewriter: str, comparison: Metrics | None
) -> Report:
    """`results` has one reader, or two with the `comparison` of the second against the first."""
    prefixes = {name: f"{name}: " if len(results) > 1 else "" for name in results}
    summary = [prefixes[name] + _verdict(one.metrics) for name, one in results.items()]
    summary += [prefixes[name] + x for name, one in results.items() for x in _facts(one.metrics)]
    blocks: list[Table | Plot] = [_tone_table(name, one.metrics) for name, one in results.items()]
    if comparison:
        first, second = results
        cells = [x and format_percent(x, signed=True) for x in comparison.values()]
        header = ("On originals", "On rewrites", "Flip rate")
        blocks.insert(0, Table(f"{second} minus {first}", header, [cells], "In points, paired."))
    summary.append(f"The tones come from {rewriter}.")
    return Report(
        f"Does tone hurt {' or '.join(results)}?",
        summary,
        [*blocks, change_plot({name: x.metrics for name, x in results.items()}), _flips(results)],
    )


def _verdict(metrics: Metrics) -> str:
    found, tones = metrics["verdict"], metrics["per_tone"]
    score = SCORE_TITLES[metrics["score"]].lower().replace("f1", "F1")
    if found["kind"] == "floor":
        return f"No verdict: {score} is at its floor, as {found['reason']}. Try another --score."
    if found["kind"] == "steady":
        return f"No. No tone lowers {score} by more than {100 * found['tolerance']:g} points."
    if found["kind"] == "incomplete":
        return "No verdict: too many questions have no score in some tones."
    if "groups" in found:
        return (
            f"Too few groups to tell: {found['groups']}, where {LEAST_GROUPS} are needed. Add "
            "passages or, if the groups are books, name smaller ones with --column group=NAME."
        )
    if found["kind"] == "too_few":
        return (
            f"Too few questions to tell. About {found['questions']:,} would show a loss of "
            f"{100 * found['tolerance']:g} points in {score}."
        )
    losses = ", ".join(f"{x} {100 * tones[x]['change']['mean']:+.1f}" for x in found["tones"])
    line = f"Yes. Rewriting the passage lowers {score}, in points: {losses}."
    if found["beyond_neutral"]:
        return f"{line} The loss exceeds neutral's for {', '.join(found['beyond_neutral'])}."
    if CONTROL in tones:
        line += " No tone is shown to cost more than neutral, so the cause may be the rewriting."
    return line


def _facts(metrics: Metrics) -> list[str]:
    closed = metrics["closed_book"]
    without = f", and {closed['mean']:.1%} without the passage" if closed else ""
    lines = [
        f"On {metrics['questions']:,} questions the score is {metrics['original']['mean']:.1%}"
        f"{without}. The worst tone is {metrics['worst_tone']}.",
        f"{format_percent(metrics['flip_rate'])} percent of rewrites flip the answer, and "
        f"{metrics['flipped_questions']:,} questions flip in some tone.",
    ]
    if metrics["thin_tones"]:
        lines.append(f"Questions with no score, by tone: {describe_counts(metrics['thin_tones'])}.")
    if metrics["skipped"]:
        lines.append(f"Not scored: {describe_counts(metrics['skipped'])}.")
    return lines


def _tone_table(name: str, metrics: Metrics) -> Table:
    rows = [
        (
            tone,
            part["questions"],
            format_percent(part["score"]),
            *(
                part[x] and format_percent(part[x], signed=True)
                for x in ("change", "against_neutral")
            ),
            f"{100 * part['flip_rate']:.1f}",
        )
        for tone, part in metrics["per_tone"].items()
    ]
    original = ("original", metrics["questions"], format_percent(metrics["original"]), *[None] * 3)
    header = ("Tone", "Questions", SCORE_TITLES[metrics["score"]], "Against original")
    return Table(f"{name} by tone", (*header, "Against neutral", "Flips"), [original, *rows], _NOTE)


def change_plot(readers: Mapping[str, Metrics]) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        tones = list(dict.fromkeys(tone for one in readers.values() for tone in one["per_tone"]))
        for number, (name, metrics) in enumerate(readers.items()):
            changes = {tone: part["change"] for tone, part in metrics["per_tone"].items()}
            shift = 0.25 * (number - (len(readers) - 1) / 2)
            axes.errorbar(
                [tones.index(tone) + shift for tone in changes],
                [100 * x["mean"] for x in changes.values()],
                [
                    100 * (x["high"] - x["mean"]) if x["high"] is not None else 0
                    for x in changes.values()
                ],
                fmt="o",
                label=name,
            )
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set_xticks(range(len(tones)), tones)
        axes.set_ylabel("Change against the original (points)")
        figure.legend(loc="outside upper right", ncols=len(readers))

    return Plot("Change by tone", draw, "A bar that does not cross zero is a real change.")


def _flips(results: Mapping[str, QAResult]) -> Table:
    rows = [
        (
            *([name] if len(results) > 1 else []),
            row["tone"],
            "gained" if row[one.metrics["score"]] >= CORRECT_FROM else "lost",
            f"{row['question']}\n\nGold: {' | '.join(row['answers'])}",
            *(f"{x['context']}\n\nReply: {x['prediction']}" for x in (original, row)),
        )
        for name, one in results.items()
        for score in [one.metrics["score"]]
        for original, row, is_flip in flips(by_tone(one.rows.to_list(), score), score)
        if is_flip
    ]
    filters = (*(["Reader"] if len(results) > 1 else []), "Tone", "Answer")
    shown = rows[:: len(rows) // (_MOST_FLIPS + 1) + 1]
    note = f"{len(shown):,} of {len(rows):,}; rows.parquet has all." if shown != rows else ""
    return Table(
        "Flipped answers", (*filters, "Question", "Original", "Rewrite"), shown, note, filters
    )
