"""What a rewriting run gave, as figures and as a report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from datasets import Dataset

from aura_qa.core.report import Report, Table
from aura_qa.data.qa import describe_counts

_EXAMPLES = 20
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Drop:
    """A passage that has no rewrite in a tone. `text` is the last attempt."""

    passage: str
    tone: str
    reason: str
    text: str


def drop_counts(drops: Sequence[Drop], tone: str) -> dict[str, int]:
    return dict(Counter(drop.reason for drop in drops if drop.tone == tone).most_common())


def variant_statistics(variants: Dataset, drops: Sequence[Drop] = ()) -> dict[str, Any]:
    """`dropped` counts passages by reason; a passage may have several rows."""
    ids, words = set(), defaultdict(list)
    rows = variants.with_format(None).select_columns(["id", "tone", "context"])
    for batch in rows.iter(_ROWS_AT_ONCE):
        ids.update(batch["id"])
        # Questions share passages.
        lengths = {text: len((text or "").split()) for text in set(batch["context"])}
        for tone, text in zip(batch["tone"], batch["context"], strict=True):
            words[tone].append(lengths[text])
    return {
        "questions": len(ids),
        "per_tone": {
            tone: {
                "rows": len(words[tone]),
                "mean_words": fmean(words[tone]) if words[tone] else None,
                "dropped": drop_counts(drops, tone),
            }
            for tone in [*words, *(drop.tone for drop in drops)]
        },
    }


def tone_table(statistics: Mapping[str, Any]) -> Table:
    counts = [
        (tone, part["rows"], part["mean_words"] and f"{part['mean_words']:.1f}")
        for tone, part in statistics["per_tone"].items()
    ]
    return Table("Rows by tone", ("Tone", "Rows", "Mean words"), counts)


def variants_report(
    variants: Dataset, drops: Sequence[Drop], statistics: Mapping[str, Any], rewriter: str
) -> Report:
    tones = statistics["per_tone"]
    first = variants.select(range(min(len(tones), len(variants)))).to_list()
    summary = [
        f"The {rewriter} rewriter made {len(variants):,} rows of "
        f"{statistics['questions']:,} questions."
    ]
    tables = [
        tone_table(statistics),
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
        counts = [(x, describe_counts(part["dropped"]) or None) for x, part in tones.items()]
        shown = drops[:: len(drops) // _EXAMPLES + 1]
        cells = [(drop.tone, drop.reason, drop.passage, drop.text) for drop in shown]
        tables += [
            Table("Passages dropped", ("Tone", "Reasons"), counts),
            Table("Some drops", ("Tone", "Reason", "Passage", "Last attempt"), cells),
        ]
    return Report("Tone variants", summary, tables)
