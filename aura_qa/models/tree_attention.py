"""Attention over a prefix tree: one packed row, in which each token sees only its ancestors.

It plugs into transformers' attention interface, so it needs no code for any architecture.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model, evaluating, using_attention
from aura_qa.models.prefix_tree import PrefixTree

_NAME = "aura_tree"
_LONGEST_BLOCK = 2048
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_support: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()

# The model's own rule (causal, sliding, chunked) of (batch, head, query position, key position).
MaskRule = Callable[[Any, Any, Tensor, Tensor], Tensor]


class KeyValueStore:
    """Each layer's keys and values by node, for a tree that is computed in several passes."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layers: dict[nn.Module, list[Tensor]] = {}

    def update(self, layer: nn.Module, nodes: range, key: Tensor, value: Tensor) -> list[Tensor]:
        if layer not in self.layers:
            self.layers[layer] = [x.new_empty(self.capacity, *x.shape[1:]) for x in (key, value)]
        for stored, new in zip(self.layers[layer], (key, value), strict=True):
            stored[nodes.start : nodes.stop] = new
        return self.layers[layer]


@dataclass
class _Block:
    """Neighbouring queries, and the nodes that any of them may see."""

    keys: Tensor
    on_path: Tensor
    query_positions: Tensor
    key_positions: Tensor
    masks: dict[MaskRule, Tensor] = field(default_factory=dict)

    def mask(self, rule: MaskRule, like: Tensor, copies: int) -> Tensor:
        if rule not in self.masks:
            visible = self.on_path & rule(0, 0, self.query_positions[:, None], self.key_positions)
            additive = torch.where(visible, 0.0, -torch.inf)
            self.masks[rule] = additive.to(like).repeat(copies, 1)
        return self.masks[rule]


class TreePass:
    """One forward pass over `nodes` of a tree. Earlier nodes must be in `store`."""

    def __init__(
        self,
        tree: PrefixTree,
        device: torch.device,
        nodes: range | None = None,
        store: KeyValueStore | None = None,
    ) -> None:
        self.tree, self.device, self.store = tree, device, store
        self.nodes = range(len(tree)) if nodes is None else nodes
        self.blocks = [self._block(queries) for queries in self._query_ranges()]

    def model_inputs(self) -> dict[str, Any]:
        span = slice(self.nodes.start, self.nodes.stop)
        tokens = torch.as_tensor(self.tree.tokens[span], device=self.device)[None]
        return {
            "input_ids": tokens,
            "position_ids": torch.as_tensor(self.tree.positions[span], device=self.device)[None],
            # Without a mask, transformers would add its own idea of packing to the model's rule.
            "attention_mask": torch.ones_like(tokens),
            "use_cache": False,
            "tree_pass": self,
        }

    def _query_ranges(self) -> Iterator[slice]:
        """Small blocks waste less on masked keys; large ones need fewer calls, which suits GPUs."""
        enough_queries, enough_owners = (64, 8) if self.device.type == "cpu" else (1024, 256)
        start, stop = self.nodes.start, self.nodes.stop
        owner_ends = start + 1 + np.flatnonzero(np.diff(self.tree.owners[start:stop]))
        owners = 0
        for end in [*owner_ends.tolist(), stop]:
            owners += 1
            if end - start >= enough_queries or owners >= enough_owners or end == stop:
                for first in range(start, end, _LONGEST_BLOCK):
                    yield slice(first, min(first + _LONGEST_BLOCK, end))
                start, owners = end, 0

    def _block(self, queries: slice) -> _Block:
        owners, owner_of_query = np.unique(self.tree.owners[queries], return_inverse=True)
        paths = [path[path < queries.stop] for path in map(self.tree.paths.__getitem__, owners)]
        keys = np.unique(np.concatenate(paths))
        on_path = np.zeros((len(owners), len(keys)), dtype=bool)
        for row, path in zip(on_path, paths, strict=True):
            row[np.searchsorted(keys, path)] = True
        positions = self.tree.positions
        parts = (keys, on_path[owner_of_query], positions[queries], positions[keys])
        return _Block(*(torch.as_tensor(part, device=self.device) for part in parts))  # type: ignore[arg-type]


def _tree_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: MaskRule,
    *,
    tree_pass: TreePass,
    scaling: float | None = None,
    dropout: float = 0.0,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if options.get("s_aux") is not None or options.get("position_bias") is not None:
        raise NotImplementedError("attention sinks and position biases")
    # Node first, so that gathering a block's keys copies whole rows.
    key, value = key[0].transpose(0, 1), value[0].transpose(0, 1)
    if tree_pass.store is not None:
        key, value = tree_pass.store.update(module, tree_pass.nodes, key, value)
    heads, key_heads = query.shape[1], key.shape[1]
    sizes = [len(block.query_positions) for block in tree_pass.blocks]
    outputs = []
    for block, queries in zip(tree_pass.blocks, query.split(sizes, dim=2), strict=True):
        nodes = block.keys.to(key.device)
        keys, values = (x.index_select(0, nodes).transpose(0, 1)[None] for x in (key, value))
        # Heads that share keys are stacked as extra queries, so keys are never repeated.
        stacked = queries.reshape(1, key_heads, -1, query.shape[-1])
        mask = block.mask(attention_mask, query, heads // key_heads).to(query.device)
        output = masked_attention(stacked, keys, values, mask, scaling, dropout, softcap)
        outputs.append(output.reshape(heads, queries.shape[2], -1).transpose(0, 1))
    return torch.cat(outputs)[None], None


def masked_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    scaling: float | None,
    dropout: float,
    softcap: float | None,
) -> Tensor:
    if softcap is None:
        return nn.functional.scaled_dot_product_attention(
            query, key, value, mask, dropout, scale=scaling
        )
    scores = query @ key.mT * ((scaling or query.shape[-1] ** -0.5) / softcap)
    weights = (scores.tanh() * softcap + mask).softmax(-1, dtype=torch.float32)
    return nn.functional.dropout(weights.to(value.dtype), dropout) @ value


def _mask_rule(*_: Any, mask_function: MaskRule, **__: Any) -> MaskRule:
    return mask_function


AttentionInterface.register(_NAME, _tree_attention)
AttentionMaskInterface.register(_NAME, _mask_rule)


@contextmanager
def tree_attention(model: Model) -> Iterator[None]:
    """Within the block, the model takes `TreePass.model_inputs()` and nothing else."""
    # cuDNN, which torch prefers on recent GPUs, compiles for each shape, and a tree's never repeat.
    had_cudnn = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with using_attention(model, _NAME):
            yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(had_cudnn)


def supports_trees(model: Model) -> bool:
    """Whether a tree gives this model's own results.

    It does not if tokens mix outside attention (state-space or convolution layers), or if the
    model bypasses the attention interface. Packing would then leak one example into another.
    """
    if model not in _support:
        config = model.config.get_text_config()
        _support[model] = (
            model.is_backend_compatible()
            and not model.config.is_encoder_decoder
            and set(getattr(config, "layer_types", None) or ()) <= _ATTENTION_LAYERS
            and _passes_trial(model)
        )
    return _support[model]


def _passes_trial(model: Model) -> bool:
    tree = PrefixTree([[3, 4, 5, 6, 7], [3, 4, 8, 9, 10]])
    store = KeyValueStore(len(tree))
    with evaluating(model), fast_linear(model):
        alone = torch.as_tensor(tree.tokens[tree.paths[1]], device=model.device)[None]
        expected = model(input_ids=alone, use_cache=False).logits[0, -2:].float()
        try:
            with tree_attention(model):
                for nodes in (range(6), range(6, 8)):
                    inputs = TreePass(tree, model.device, nodes, store).model_inputs()
                    actual = model(**inputs).logits[0].float()
        except AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError:
            return False
    tolerance = 1e-3 if model.dtype == torch.float32 else 5e-2
    return actual.shape == expected.shape and bool(
        (actual - expected).norm() <= tolerance * expected.norm()
    )
