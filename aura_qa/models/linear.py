"""Linear layers through oneDNN on CPUs with AVX-512.

torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN ships
in the same wheel and uses it on both makes. `torch.backends.mkldnn.enabled = False` turns this off.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# Below this many weights, as in LoRA's factors, the call costs more than it saves.
_SMALLEST_WEIGHT = 65_536


@contextmanager
def fast_linear(model: nn.Module) -> Iterator[None]:
    """Within the block, the model's large float32 linear layers on a CPU run on oneDNN."""
    layers = [module for module in model.modules() if _qualifies(module)] if _available() else []
    for layer in layers:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _available() -> bool:
    backends: Any = torch.backends
    return bool(
        backends.mkldnn.is_available()
        and backends.mkldnn.enabled
        and backends.cpu.get_cpu_capability() == "AVX512"
    )


def _qualifies(module: Any) -> bool:
    return (
        type(module) in (nn.Linear, Conv1D)
        and "forward" not in vars(module)
        and type(module.weight) is nn.Parameter
        and module.weight.is_cpu
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= _SMALLEST_WEIGHT
    )


def _forward(layer: Any, states: Tensor) -> Any:
    if torch.is_autocast_enabled("cpu") or not states.numel():
        return type(layer).forward(layer, states)
    weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    if torch.is_grad_enabled():
        return _Linear.apply(states, weight, layer.bias)  # type: ignore[no-untyped-call]
    return _product(states, weight, layer.bias)


def _product(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        ctx.save_for_backward(states if ctx.needs_input_grad[1] else None, weight)
        return _product(states, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, weight = ctx.saved_tensors
        for_states, for_weight, for_bias = ctx.needs_input_grad
        rows = gradients[0].reshape(-1, len(weight))
        return (
            _product(gradients[0], weight.T) if for_states else None,
            _product(rows.T, states.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )
