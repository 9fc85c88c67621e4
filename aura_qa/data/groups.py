"""Seeded samples and splits that keep each group whole."""

from collections import Counter

from datasets import Dataset

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest


def column(dataset: Dataset, name: str) -> list[str]:
    """A text column as a list. Iterating over `dataset[name]` is far slower."""
    return list(dataset.select_columns(name).to_dict()[name])


def content_digest(dataset: Dataset) -> str:
    return digest([digest(batch) for batch in dataset.iter(batch_size=1000)])


def sample_groups(dataset: Dataset, limit: int | None, seed: int = 0) -> Dataset:
    """Whole groups, drawn until they hold `limit` rows, in the dataset's order.

    Without a `group` column each row is its own group. A larger limit extends a smaller one.
    """
    if limit is not None and limit < 1:
        raise InputError(f"The limit cannot be {limit}; give 1 or more.")
    if limit is None or limit >= len(dataset):
        return dataset
    groups = _groups(dataset)
    chosen = _draw(groups, limit, seed, "sample")
    return dataset.select([row for row, group in enumerate(groups) if group in chosen])


def split_groups(dataset: Dataset, held_out_rows: float, seed: int = 0) -> tuple[Dataset, Dataset]:
    """The rest and a held-out part of about `held_out_rows` rows. Both get at least one group."""
    groups = _groups(dataset)
    count = len(set(groups))
    if count < 2:
        raise InputError("Holding data out needs two or more groups (passages); add more data.")
    held_out = _draw(groups, held_out_rows, seed, "split", most=count - 1)
    return (
        dataset.select([row for row, group in enumerate(groups) if group not in held_out]),
        dataset.select([row for row, group in enumerate(groups) if group in held_out]),
    )


def _groups(dataset: Dataset) -> list[str]:
    if "group" in dataset.column_names:
        return column(dataset, "group")
    return list(map(str, range(len(dataset))))


def _draw(groups: list[str], rows: float, seed: int, use: str, most: int | None = None) -> set[str]:
    sizes = Counter(groups)
    chosen = set()
    for group in sorted(sizes, key=lambda group: digest(use, seed, group))[:most]:
        chosen.add(group)
        rows -= sizes[group]
        if rows <= 0:
            break
    return chosen
