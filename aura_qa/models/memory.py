"""Going on when a batch does not fit the accelerator's memory."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from aura_qa.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_fitting_parts(
    work: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]
) -> list[Result]:
    """`work` on the batch or, if that runs out of memory, on each half of it in turn."""
    try:
        return work(batch)
    except torch.OutOfMemoryError as error:
        if len(batch) == 1:
            raise InputError(
                "One row does not fit the device's memory; use shorter text or a smaller model."
            ) from error
    # Outside the handler, whose traceback still holds the failed batch's tensors.
    half = len(batch) // 2
    return in_fitting_parts(work, batch[:half]) + in_fitting_parts(work, batch[half:])
