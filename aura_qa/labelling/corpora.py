"""The classifier's sources, mapped to the nine emotions and split three ways."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.data.labelled import label_problem, load_labelled_splits
from aura_qa.data.sources import UNSPLIT, canonical_split
from aura_qa.labelling.label_map import DROPPED, NOT_SARCASM, SARCASM, target_of

SPLITS = ("train", "validation", "test")
_HELD_OUT_SHARE = 0.1
# SARC's Hub copy numbers its two labels.
_OWN_LABELS = {"sarc": {"0": NOT_SARCASM, "1": SARCASM}}


@dataclass(frozen=True)
class Example:
    """`label` is an emotion, or `not_sarcasm`."""

    text: str
    label: str
    source: str


@dataclass(frozen=True)
class Corpora:
    """`left_out` counts each source's unused rows by reason."""

    splits: Mapping[str, list[Example]]
    left_out: Mapping[str, Counter[str]]

    def digest(self) -> str:
        return digest([[(x.text, x.label) for x in rows] for rows in self.splits.values()])

    def without(self, source: str) -> Corpora:
        kept = {name: [x for x in rows if x.source != source] for name, rows in self.splits.items()}
        return Corpora(kept, self.left_out)


def load_corpora(
    sources: Sequence[str],
    targets: Mapping[str, str],
    *,
    data_dir: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> Corpora:
    """`limit` caps the rows of each split of each source. No text lies in two splits."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit cannot be {limit}; give 1 or more.")
    found: dict[str, dict[str, list[Example]]] = {}
    left_out = {source: Counter[str]() for source in sources}
    for source in sources:
        own = {**_OWN_LABELS.get(source, {}), **targets}
        loaded = load_labelled_splits(source, data_dir=data_dir)
        parts = {
            "train" if name == UNSPLIT else canonical_split(name): rows
            for name, rows in loaded.items()
        }
        if "train" not in parts:
            raise InputError(f"{source} has no training split; name its file, or leave it out.")
        mapped = {
            name: _examples(parts[name], source, own, left_out[source], seed)
            for name in SPLITS
            if name in parts
        }
        for name in (name for name in SPLITS if name not in mapped):
            count = int(_HELD_OUT_SHARE * len(mapped["train"]))
            mapped[name], mapped["train"] = mapped["train"][:count], mapped["train"][count:]
        found[source] = mapped
    splits: dict[str, list[Example]] = {}
    held_out: set[str] = set()
    for name in reversed(SPLITS):
        splits[name] = []
        for source in sources:
            fresh = [one for one in found[source][name] if one.text not in held_out]
            left_out[source]["also_held_out"] += len(found[source][name]) - len(fresh)
            splits[name] += fresh[:limit]
        held_out |= {one.text for one in splits[name]}
        if len({one.label for one in splits[name]} - {NOT_SARCASM}) < 2:
            raise InputError(f"The {name} rows have fewer than two emotions; add sources or rows.")
    return Corpora(splits, {source: +counts for source, counts in left_out.items()})


def _examples(
    rows: Dataset, source: str, targets: Mapping[str, str], left_out: Counter[str], seed: int
) -> list[Example]:
    """In seeded order, since some files are sorted by label."""
    examples = []
    for row in rows.select_columns(["text", "labels"]).to_list():
        labels = {target_of(label, targets, source) for label in row["labels"]}
        if problem := label_problem(row):
            left_out[problem] += 1
        elif len(labels) > 1 or DROPPED in labels:
            left_out["conflicting" if len(labels) > 1 else "other_emotion"] += 1
        else:
            examples.append(Example(row["text"], labels.pop(), source))
    return sorted(examples, key=lambda one: digest("corpus", seed, one.text))
