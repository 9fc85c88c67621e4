"""The pair loss."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from aura_qa.core.errors import InputError

_EPSILON = 1e-8


def pair_loss(
    first: Tensor,
    second: Tensor,
    basis: Tensor,
    mean: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Tensor:
    """The mean over layers and tokens of `alpha |a-b|² / (|a|² + |b|² + ε) + beta (1 - cos(a, b))`.

    `a` and `b` are `first` and `second`, less `mean`, with the span of `basis` removed.

    Args:
        first, second: aligned states, `(layers, tokens, hidden)`.
        basis: orthonormal columns, `(layers, hidden, k)`.
        mean: `(layers, hidden)`.
    """
    if first.ndim != 3 or first.shape != second.shape or not first.shape[1]:
        raise InputError(
            f"States of shapes {tuple(first.shape)} and {tuple(second.shape)} are not aligned; "
            "give both as (layers, tokens, hidden), with at least one token."
        )
    if not first.shape[::2] == basis.shape[:2] == mean.shape:
        raise InputError(
            f"A basis of shape {tuple(basis.shape)} and a mean of shape {tuple(mean.shape)} do not "
            f"fit states of shape {tuple(first.shape)}; use the subspace of this model."
        )
    return token_losses(first, second, basis, mean, alpha=alpha, beta=beta).mean()


def token_losses(
    first: Tensor, second: Tensor, basis: Tensor, mean: Tensor, *, alpha: float, beta: float
) -> Tensor:
    """The loss of each aligned token, averaged over layers, in at least float32."""
    dtype = torch.promote_types(first.dtype, torch.float32)
    with torch.autocast(first.device.type, enabled=False):
        basis, mean = basis.to(first.device, dtype), mean.to(first.device, dtype)[:, None]
        a, b = first - mean, second - mean
        # The basis is orthonormal, so no projected copy is needed: <Px, Py> = x·y - (Vᵀx)·(Vᵀy).
        products = _products(a, b) - _products(a @ basis, b @ basis)
        aa, bb = products[:2].clamp(min=_EPSILON).unbind()
        ab = products[2]
        distance = (aa + bb - 2 * ab) / (aa + bb + _EPSILON)
        cosine = ab * aa.rsqrt() * bb.rsqrt()
        # Rounding can leave the true ranges for a state that lies almost inside the subspace.
        return (alpha * distance.clamp(0, 2) + beta * (1 - cosine.clamp(-1, 1))).mean(0)


class _Products(torch.autograd.Function):
    """`a·a`, `b·b` and `a·b`, stacked. Autograd's own backward pass moves far more memory."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return torch.stack([_dot(a, a), _dot(b, b), _dot(a, b)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        to_aa, to_bb, to_ab = gradients[0][..., None]
        return (2 * to_aa * a).addcmul_(to_ab, b), (2 * to_bb * b).addcmul_(to_ab, a)


_products: Callable[[Tensor, Tensor], Tensor] = _Products.apply


def _dot(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(-1)
