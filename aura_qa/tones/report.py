"""What a rewriting run gave, as figures and as a report."""

from statistics import fmean
from typing import Any

from aura_qa.core.emotions import ORIGINAL
from aura_qa.core.report import Report, Table
from aura_qa.data.qa import describe_counts
from aura_qa.tones.rewriting import Rewriting

_EXAMPLES = 20


def variant_statistics(rewriting: Rewriting) -> dict[str, Any]:
    """`dropped` counts passages by reason; a passage may have several rows."""
    rows = rewriting.variants.select_columns(["id", "tone", "context"]).to_list()
    words: dict[str, list[int]] = {tone: [] for tone in (ORIGINAL, *rewriting.tones)}
    for row in rows:
        words[row["tone"]].append(len((row["context"] or "").split()))
    return {
        "questions": len({row["id"] for row in rows}),
        "per_tone": {
            tone: {
                "rows": len(counts),
                "mean_words": fmean(counts) if counts else None,
                "dropped": rewriting.drop_counts(tone),
            }
            for tone, counts in words.items()
        },
    }


def variants_report(rewriting: Rewriting, statistics: dict[str, Any], rewriter: str) -> Report:
    variants, drops, tones = rewriting.variants, rewriting.drops, statistics["per_tone"]
    first = variants.select(range(min(len(tones), len(variants)))).to_list()
    summary = [
        f"The {rewriter} rewriter made {len(variants):,} rows of "
        f"{statistics['questions']:,} questions."
    ]
    counts = [
        (
            tone,
            part["rows"],
            part["mean_words"] and f"{part['mean_words']:.1f}",
            describe_counts(part["dropped"]) or None,
        )
        for tone, part in tones.items()
    ]
    tables = [
        Table("Rows by tone", ("Tone", "Rows", "Mean words", "Passages dropped"), counts),
        Table(
            "The first passage",
            ("Tone", "Passage"),
            [(row["tone"], row["context"]) for row in first if row["id"] == first[0]["id"]],
        ),
    ]
    if drops:
        summary.append(
            f"Rewrites dropped: {len(drops):,}. Compare tones only on questions that they share."
        )
        shown = drops[:: len(drops) // _EXAMPLES + 1]
        cells = [(drop.tone, drop.reason, drop.passage, drop.text) for drop in shown]
        tables.append(Table("Some drops", ("Tone", "Reason", "Passage", "Last attempt"), cells))
    return Report("Tone variants", summary, tables)
