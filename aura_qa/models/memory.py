"""Sizing batches to the accelerator's memory, and going on when one does not fit."""

from collections.abc import Callable, Sequence

import torch

from aura_qa.core.errors import InputError
from aura_qa.models.loading import Model

# A token's states inside one layer, in units of the hidden size. All three are estimates.
_WORKING_VECTORS, _FEWEST_TOKENS, _MOST_TOKENS = 32, 1024, 32_768


def in_fitting_parts[Item, Result](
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


def batch_tokens(model: Model, *, on_cpu: int) -> int:
    """The tokens of an inference batch. On a CPU, one that stays in the cache is quickest."""
    if model.device.type != "cuda":
        return on_cpu
    # Not the memory that is free now, so that a rerun forms the same batches.
    return tokens_within(model, torch.cuda.get_device_properties(model.device).total_memory)


def tokens_within(model: Model, memory: int) -> int:
    """As many tokens as fill half of what the weights leave, with every layer's keys kept."""
    config = model.config.get_text_config()
    vectors = 2 * config.num_hidden_layers + _WORKING_VECTORS
    fitting = (memory - model.get_memory_footprint()) / 2
    tokens = fitting / (vectors * config.hidden_size * model.dtype.itemsize)
    return int(min(max(tokens, _FEWEST_TOKENS), _MOST_TOKENS))
