"""Linear layers that add their LoRA updates in place, and on x86 CPUs run through oneDNN.

torch sends float32 products to MKL, which on AMD processors leaves AVX-512 unused and is slow on
the few rows of a decoding step. oneDNN ships in the same wheel and has neither fault.
`torch.backends.mkldnn.enabled = False` turns this off.
"""

from contextlib import AbstractContextManager
from functools import partial
from types import MethodType
from typing import Any

import torch
from peft.tuners.lora.layer import Linear as LoraLinear
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from aura_qa.models.swapping import swapped_forwards

# Below this many weights, the call costs more than it saves.
_SMALLEST_WEIGHT = 65_536
# Without AVX-512, MKL is the quicker above this many rows, and on a transposed weight.
_FEW_ROWS = 128
_VECTORS = torch.backends.cpu.get_cpu_capability()


def fast_linear(
    model: nn.Module, *, add_to_gradients: bool = False, on_gpu: bool = False
) -> AbstractContextManager[None]:
    """For the model's large float32 layers on a CPU and, `on_gpu`, its bfloat16 LoRA layers.

    With `add_to_gradients`, a weight's gradient is added straight into the `grad` that it has. For
    small batches, fresh memory costs more than the product. Hooks, and so DDP, do not see it.
    """
    layers = filter(partial(_qualifies, onednn=_available(), on_gpu=on_gpu), model.modules())
    forward = partial(_forward, add_to_gradients=True) if add_to_gradients else _forward
    # As methods, so that compiled blocks are not told apart by them.
    return swapped_forwards({layer: MethodType(forward, layer) for layer in layers})


def _available() -> bool:
    backends: Any = torch.backends
    return bool(
        backends.mkldnn.is_available() and backends.mkldnn.enabled and _VECTORS.startswith("AVX")
    )


def _qualifies(module: Any, *, onednn: bool, on_gpu: bool) -> bool:
    has_lora = type(module) is LoraLinear
    base = module.base_layer if has_lora else module
    if type(base) not in (nn.Linear, Conv1D) or "forward" in vars(module) | vars(base):
        return False
    # Quantised and sharded weights are subclasses.
    weight = base.weight
    if type(weight) is not nn.Parameter or (has_lora and not _is_plain_lora(module)):
        return False
    if weight.is_cuda:
        return on_gpu and has_lora and weight.dtype == torch.bfloat16
    is_large = weight.numel() >= _SMALLEST_WEIGHT
    return onednn and is_large and weight.is_cpu and weight.dtype == torch.float32


def _is_plain_lora(layer: Any) -> bool:
    """One active adapter that adds `scaling * B A x` and does nothing else."""
    if layer.merged or layer.disable_adapters or layer.lora_variant:
        return False
    if len(layer.active_adapters) != 1 or (name := layer.active_adapters[0]) not in layer.lora_A:
        return False
    return (
        type(layer.lora_dropout[name]) is nn.Identity
        and layer.lora_B[name].bias is None
        and type(layer.lora_A[name].weight) is nn.Parameter
    )


def _forward(layer: Any, states: Tensor, add_to_gradients: bool = False, **options: Any) -> Any:
    device, dtype = states.device.type, layer.weight.dtype
    is_recast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) != dtype
    if options or is_recast or states.dtype != dtype or not states.numel():
        return type(layer).forward(layer, states, **options)
    base, down, up, scaling = layer, None, None, 0.0
    if type(layer) is LoraLinear:
        name = layer.active_adapters[0]
        base, scaling = layer.base_layer, layer.scaling[name]
        down, up = layer.lora_A[name].weight.to(dtype), layer.lora_B[name].weight.to(dtype)
    weight = base.weight.T if isinstance(base, Conv1D) else base.weight
    if down is None and not torch.is_grad_enabled():
        return _product(states, weight, base.bias)
    total = weight.grad if add_to_gradients and weight.is_leaf else None
    return _Linear.apply(states, weight, base.bias, down, up, scaling, total)


def _product(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """`states @ weight.T + bias`."""
    if states.is_cuda:
        return nn.functional.linear(states, weight, bias)
    has_many_rows = states.numel() > _FEW_ROWS * states.shape[-1]
    if _VECTORS != "AVX512" and (has_many_rows or not weight.is_contiguous()):
        return nn.functional.linear(states, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


def _scaled_product(rows: Tensor, weight: Tensor, scaling: float) -> Any:
    if rows.is_cuda:  # in one kernel
        return rows.new_empty(len(rows), len(weight)).addmm_(rows, weight.T, beta=0, alpha=scaling)
    return _product(rows, weight).mul_(scaling)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


class _Linear(torch.autograd.Function):
    """`x Wᵀ + b + scaling (x downᵀ) upᵀ`. The update is added in place, in both directions."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        states, weight, bias, down, up, ctx.scaling, ctx.total = inputs
        output, narrow = _product(states, weight, bias), None
        if down is not None:
            narrow = _scaled_product(_rows(states), down, ctx.scaling)
            _rows(output).addmm_(narrow, up.T)
        needs_states = ctx.needs_input_grad[1] or ctx.needs_input_grad[3]
        ctx.save_for_backward(states if needs_states else None, weight, down, up, narrow)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, down, up, narrow = ctx.saved_tensors
        for_states, for_weight, for_bias, for_down, for_up, *_ = ctx.needs_input_grad
        wide = _rows(gradients[0])
        to_states = _product(gradients[0], weight.T) if for_states else None
        to_down = to_up = None
        if down is not None:
            to_narrow = _scaled_product(wide, up.T, ctx.scaling)
            to_down = to_narrow.T @ _rows(states) if for_down else None
            if for_up:
                to_up = wide.T @ narrow if wide.is_cuda else (narrow.T @ wide).T
            if to_states is not None:
                _rows(to_states).addmm_(to_narrow, down)
        if for_weight and ctx.total is not None:
            ctx.total.addmm_(wide.T, _rows(states))
            for_weight = False
        return (
            to_states,
            _product(wide.T, _rows(states).T) if for_weight else None,
            wide.sum(0) if for_bias else None,
            to_down,
            to_up,
            None,
            None,
        )
