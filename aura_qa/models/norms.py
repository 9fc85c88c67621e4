"""RMS norms as one GPU kernel each way, in place of a dozen passes over float32 copies."""

from contextlib import AbstractContextManager
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from aura_qa.models.swapping import swapped_forwards


def fused_norms(model: nn.Module) -> AbstractContextManager[None]:
    norms = (x for x in model.modules() if _is_standard(x) and x.weight.is_cuda)
    return swapped_forwards({norm: MethodType(_forward, norm) for norm in norms})


def _is_standard(module: Any) -> bool:
    """transformers marks the classes that compute Llama's norm. A subclass may do otherwise."""
    return (
        vars(type(module)).get("kernel_layer_name") == "RMSNorm"
        and "forward" not in vars(module)
        and type(module.weight) is nn.Parameter
    )


def _forward(norm: Any, states: Tensor) -> Any:
    weight = norm.weight
    if states.dtype != weight.dtype or states.shape[-1:] != weight.shape:
        return type(norm).forward(norm, states)
    with torch.autocast(states.device.type, enabled=False):  # which would make it float32
        return nn.functional.rms_norm(states, weight.shape, weight, norm.variance_epsilon)
