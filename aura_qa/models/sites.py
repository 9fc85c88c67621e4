"""Where in each transformer block the hidden states are read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from aura_qa.core.errors import InputError, require_choice
from aura_qa.models.loading import Model

SITES = ("block", "mlp", "attention")
_CHILD_NAMES = {
    "mlp": ("mlp", "feed_forward", "ffn", "block_sparse_moe"),
    "attention": ("self_attn", "attn", "attention", "self_attention", "linear_attn"),
}


def blocks(model: Model) -> nn.ModuleList:
    """The decoder's stack of blocks."""
    if model.config.is_encoder_decoder:
        raise InputError("Subspaces and training need a causal model, not an encoder-decoder.")
    count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise InputError(f"{type(model).__name__} has no list of {count} blocks to read states from.")


def site_modules(model: Model, site: str, layers: Sequence[int]) -> list[nn.Module]:
    """For each layer, the module whose output is the site."""
    require_choice("site", site, SITES)
    stack = blocks(model)
    if not layers or not all(0 <= layer < len(stack) for layer in layers):
        raise InputError(f"layers cannot be {list(layers)}; choose from 0 to {len(stack) - 1}.")
    if site == "block":
        return [stack[layer] for layer in layers]
    modules = []
    for layer in layers:
        children = dict(stack[layer].named_children())
        name = next((name for name in _CHILD_NAMES[site] if name in children), None)
        if name is None:
            raise InputError(f"Block {layer} of this model has no {site} module; use site block.")
        modules.append(children[name])
    return modules


@contextmanager
def recording(modules: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """Yield a list that, after the block, holds each module's output as `(tokens, hidden)`."""
    outputs: dict[int, Tensor] = {}

    # The hook computes nothing, so a checkpointed block replays the same without it.
    def keep(index: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
        outputs[index] = output[0] if isinstance(output, tuple) else output

    states: list[Tensor] = []
    with ExitStack() as hooks:
        for index, module in enumerate(modules):
            hooks.enter_context(module.register_forward_hook(partial(keep, index)))
        yield states
    states += [outputs[index].flatten(0, -2) for index in range(len(modules))]
