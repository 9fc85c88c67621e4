"""What a rewriting run gave, as figures and as a report."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from datasets import Dataset

from aura_qa.core.report import Report, Table


def variant_statistics(variants: Dataset) -> dict[str, Any]:
    rows = variants.select_columns(["id", "tone", "context"]).to_list()
    words = defaultdict(list)
    for row in rows:
        words[row["tone"]].append(len(row["context"].split()))
    return {
        "questions": len({row["id"] for row in rows}),
        "per_tone": {
            tone: {"rows": len(counts), "mean_words": fmean(counts)}
            for tone, counts in words.items()
        },
    }


def variants_report(variants: Dataset, statistics: dict[str, Any], rewriter: str) -> Report:
    tones = statistics["per_tone"]
    first = variants.select(range(min(len(tones), len(variants)))).to_list()
    return Report(
        "Tone variants",
        [
            f"The {rewriter} rewriter made {len(variants):,} rows of "
            f"{statistics['questions']:,} questions."
        ],
        [
            Table(
                "Rows by tone",
                ("Tone", "Rows", "Mean words"),
                [(tone, part["rows"], f"{part['mean_words']:.1f}") for tone, part in tones.items()],
            ),
            Table(
                "The first passage",
                ("Tone", "Passage"),
                [(row["tone"], row["context"]) for row in first],
            ),
        ],
    )
