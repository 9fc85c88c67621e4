"""The sets that a transfer run trains on, and the external sets that it scores."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.hashing import digest
from aura_qa.core.runs import read_parquet
from aura_qa.data.groups import column, sample_groups
from aura_qa.data.labelled import as_labelled, label_problem, load_labelled
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.data.qa import describe_counts
from aura_qa.metrics.label_maps import LABEL_MAPS, LabelMap, resolve_label_map, same_names
from aura_qa.metrics.mapped_scores import require_mapped
from goemotions_audit.config_names import KINDS, split_config
from goemotions_audit.rows import Row, label_set

type Variants = str | Path | Mapping[str, Dataset]
type Against = str | Sequence[str] | Mapping[str, Dataset]

ENCODER = "google-bert/bert-base-uncased"
# The sets of the paper's Figure 2, then those of its Table IV.
PAPER_SETS = (
    *("dailydialog:test", "isear", "tweeteval_emotion:test", "emocontext:test"),
    *("sst:train", "sst:validation"),
    *("tweeteval_sentiment:train", "tweeteval_sentiment:validation", "tweeteval_sentiment:test"),
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExternalSet:
    """`untrained` are its labels for which no training row stands."""

    texts: list[str]
    references: list[str]
    label_map: dict[str, list[str]]
    untrained: list[str]


@dataclass(frozen=True)
class TransferSets:
    """`training` rows have `text`, `labels` and `group`. `left_out` gives a reason by set name."""

    training: dict[str, list[Row]]
    labels: list[str]
    external: dict[str, ExternalSet]
    left_out: dict[str, str]

    def external_digest(self) -> str:
        return digest({name: vars(external) for name, external in self.external.items()})


def load_transfer_sets(
    variants: Variants,
    against: Against | None = None,
    *,
    sets: Sequence[str] = (),
    label_map: str | LabelMap | None = None,
    loading: Mapping[str, Any] | None = None,
    folds: int = 5,
    limit: int | None = None,
    seed: int = 0,
) -> TransferSets:
    """Load and check everything, so that no mistake waits until the models have been trained.

    `loading` holds the keywords of `load_labelled` for the external sets.
    """
    left_out: dict[str, str] = {}
    given = _read_build(Path(variants)) if isinstance(variants, str | Path) else variants
    if not isinstance(given, Mapping):
        raise InputError("Expected a build's folder or a dict of datasets; pass {name: dataset}.")
    training = {}
    for name in sets or given:
        require_choice("A set", name, given)
        usable = _usable(name, given[name], left_out)
        rows = _sample(usable, limit, seed)
        if len({row["group"] for row in rows}) >= folds:
            training[name] = rows
        else:
            left_out[name] = f"Its {len(rows)} rows are too few for {folds} folds."
    if not training:
        raise InputError(f"No set has enough rows for {folds} folds; build larger sets.")
    labels = trained = label_set(row for rows in training.values() for row in rows)
    seen = {row[key] for rows in training.values() for row in rows for key in ("text", "original")}
    # A small sample may lack a rare label that the maps need.
    labels = list(GOEMOTIONS_LABELS) if set(labels) <= set(GOEMOTIONS_LABELS) else labels
    external = {}
    for name, dataset in _external_datasets(against, loading or {}, left_out).items():
        rows = _usable(name, dataset, left_out, seen=seen)
        if not rows:
            raise InputError(
                f"{name} has no unseen text with exactly one label; check its columns."
            )
        sources = _sources(name, label_set(rows), label_map, labels)
        rows = _sample(rows, limit, seed)
        texts, references = [row["text"] for row in rows], [row["labels"][0] for row in rows]
        untrained = [target for target, own in sources.items() if not set(own) & set(trained)]
        external[name] = ExternalSet(texts, references, sources, untrained)
    for name, reason in left_out.items():
        _log.warning("Left out %s: %s", name, reason)
    return TransferSets(training, labels, external, left_out)


def _read_build(folder: Path) -> dict[str, Dataset]:
    paths = {path.stem: path for path in folder.expanduser().glob("data/*.parquet")}
    if not paths:
        raise InputError(f"{folder} holds no built sets; give the --out folder of `build`.")

    def place(name: str) -> tuple[str, int, str]:
        llm, kind = split_config(name)
        return llm or "", [*KINDS, kind].index(kind), name

    return {name: read_parquet(paths[name]) for name in sorted(paths, key=place)}


def _external_datasets(
    against: Against | None, loading: Mapping[str, Any], left_out: dict[str, str]
) -> Mapping[str, Dataset]:
    """A set that was asked for must load. One of the paper's is left out if it does not."""
    if against and isinstance(against, Mapping):
        return against
    found = {}
    for name in [against] if isinstance(against, str) else against or PAPER_SETS:
        source, _, split = (name, "", "") if Path(name).exists() else name.partition(":")
        keywords = {**loading, "split": split or loading.get("split")}
        try:
            found[name] = load_labelled(source, purpose="test", **keywords)
        except InputError as error:
            if against:
                raise
            left_out[name] = str(error)
    if not found:
        raise InputError(f"No external set loads: {left_out[PAPER_SETS[0]]}")
    return found


def _usable(
    name: str, dataset: Dataset, left_out: dict[str, str], *, seen: set[str] | None = None
) -> list[Row]:
    """An external set is given the `seen` training texts. Its rows need exactly one label."""
    if not len(dataset):
        return []
    # Read before as_labelled, which numbers repeated ids: samples of one text share a fold.
    key = next((key for key in ("group", "id") if key in dataset.column_names), None)
    rows = as_labelled(dataset).select_columns(["text", "labels"]).to_list()
    groups = dataset.select_columns(key).to_dict()[key] if key else [None] * len(rows)
    usable: list[Row] = []
    problems = Counter[str]()
    has_originals = "original_text" in dataset.column_names
    originals = column(dataset, "original_text") if has_originals else [row["text"] for row in rows]
    for row, group, original in zip(rows, groups, originals, strict=True):
        problem = label_problem(row)
        if seen is not None and not problem:
            is_seen = row["text"] in seen
            problem = (
                "several labels" if row["labels"][1:] else "also trained on" if is_seen else None
            )
        if problem:
            problems[problem] += 1
        else:
            group = row["text"] if group is None else str(group)
            usable.append(row | {"group": group, "original": original})
    if problems:
        left_out[f"rows of {name}"] = f"{describe_counts(problems)}."
    return usable


def _sample(rows: list[Row], limit: int | None, seed: int) -> list[Row]:
    if limit is None or not rows:
        return rows
    return list(sample_groups(Dataset.from_list(rows), limit, seed).to_list())


def _sources(
    name: str, targets: list[str], label_map: str | LabelMap | None, labels: list[str]
) -> dict[str, list[str]]:
    """The map for one set. A label that the set never uses is never predicted."""
    known = name.partition(":")[0]
    label_map = label_map or (known if known in LABEL_MAPS else same_names(*targets))
    if not isinstance(label_map, str):
        # load_labelled has put the data's labels in lower case.
        label_map = {str(target).lower(): sources for target, sources in label_map.items()}
    try:
        sources = resolve_label_map(label_map, labels)
        require_mapped(targets, sources)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    return {target: sources[target] for target in targets}
