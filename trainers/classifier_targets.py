"""Labels as a matrix, and rows dealt into folds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest


def label_matrix(labels: Sequence[Sequence[str]], label_set: Sequence[str]) -> NDArray[np.float32]:
    """A 1 where a row has a label, with the columns in the order of `label_set`."""
    columns = {label: column for column, label in enumerate(label_set)}
    matrix = np.zeros((len(labels), len(label_set)), np.float32)
    for row, names in enumerate(labels):
        if unknown := [name for name in names if name not in columns]:
            raise InputError(f"The label {unknown[0]!r} is not in the label set; add it there.")
        matrix[row, [columns[name] for name in names]] = 1
    return matrix


def assign_folds(groups: Sequence[str], folds: int, seed: int) -> NDArray[np.int64]:
    """Each row's fold. Sets with the same groups get the same folds, whatever their order."""
    distinct = sorted(set(groups), key=lambda group: digest("fold", seed, group))
    if not 2 <= folds <= len(distinct):
        raise InputError(
            f"{len(distinct)} distinct rows cannot make {folds} folds; "
            "use 2 or more folds, and at least as many rows."
        )
    fold_of = {group: rank % folds for rank, group in enumerate(distinct)}
    return np.array([fold_of[group] for group in groups])
