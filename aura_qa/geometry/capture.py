"""Running a model with streamed attention, through transformers' attention interface."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface

from aura_qa.core.errors import InputError, first_line, require_extra
from aura_qa.geometry.streaming import AttentionCall, StreamedAttention
from aura_qa.metrics.attention_features import (
    FeatureSettings,
    LayerFeatures,
    layer_features,
    model_features,
)
from aura_qa.metrics.attention_reductions import Reductions, Tokens
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model, evaluating, using_attention
from aura_qa.models.prefix_tree import PrefixTree
from aura_qa.models.tree_attention import MaskRule, supports_trees

MAP_LAYERS = 4

_NAME = "aura_geometry"
_WAITING_SUMS = 2**19
_REFUSED_OPTIONS = {
    "s_aux": "learned attention sinks",
    "sinks": "learned attention sinks",
    "indices": "sparse attention",
    "block_indices": "sparse attention",
}
_layer_counts: WeakKeyDictionary[nn.Module, int] = WeakKeyDictionary()

# Each row's token ids and answer span in, a tensor per feature out.
Measure = Callable[[Sequence[Sequence[int]], Sequence[range]], dict[str, Tensor]]


class _UnsupportedError(Exception):
    """The message names the attention form."""


class _SharedPrefixes:
    """Rows as a prefix tree, so that all but attention is computed once for what they share."""

    def __init__(self, rows: Sequence[Sequence[int]], device: torch.device) -> None:
        tree = PrefixTree(rows)
        self.paths = pad_sequence([*map(torch.as_tensor, tree.paths)], True).to(device)
        nodes = torch.as_tensor(np.stack([tree.tokens, tree.positions, tree.owners]))
        self.ids, self.positions, self.owners = nodes.to(device)

    def run(self, stack: Model) -> None:
        stack(
            input_ids=self.ids[None],
            position_ids=self.positions[None],
            # With no mask, transformers would read a drop in position as a new sequence.
            attention_mask=torch.ones_like(self.ids[None]),
            use_cache=False,
        )

    def as_rows(self, states: Tensor) -> Tensor:
        """`(1, heads, nodes, size)` to `(batch, heads, tokens, size)`."""
        gathered = states[0].index_select(1, self.paths.flatten().to(states.device))
        return torch.unflatten(gathered, 1, self.paths.shape).transpose(0, 1)

    def as_nodes(self, output: Tensor) -> Tensor:
        return output[self.owners.to(output.device), self.positions.to(output.device)][None]


@dataclass
class _Pass:
    """One forward pass. Layers from `first_mapped` on add to the attention map."""

    tokens: Tokens
    settings: FeatureSettings
    first_mapped: int | None = None
    shared: _SharedPrefixes | None = None
    stream_type: type[StreamedAttention] = StreamedAttention
    layers: list[LayerFeatures] = field(default_factory=list)
    waiting: list[Reductions] = field(default_factory=list)
    streams: dict[torch.device, StreamedAttention] = field(default_factory=dict)

    def attend(self, call: AttentionCall) -> Tensor:
        device = call.query.device
        if device not in self.streams:
            self.streams[device] = self.stream_type(
                self.tokens.to(device),
                tail_distance=self.settings.tail_distance,
                drop_first_token=self.settings.drop_first_token,
            )
        layer = len(self.layers) + len(self.waiting)
        with_bins = self.first_mapped is not None and layer >= self.first_mapped
        output, sums = self.streams[device](call, with_bins=with_bins)
        if self.waiting:
            first = self.waiting[0].received
            is_alike = (first.shape, first.device) == (sums.received.shape, device)
            if not is_alike or len(self.waiting) * first.numel() >= _WAITING_SUMS:
                self.finish()
        self.waiting.append(sums)
        return output

    def finish(self) -> list[LayerFeatures]:
        """Turn the waiting layers' sums into features, and give those of all layers so far."""
        if self.waiting:
            tokens = self.streams[self.waiting[0].received.device].tokens
            self.layers += layer_features(self.waiting, tokens, self.settings.top_k)
            self.waiting.clear()
        return self.layers


# Not a keyword argument, because some models do not hand those down to their attention.
_current: ContextVar[_Pass] = ContextVar("geometry_pass")


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: MaskRule | Tensor | None,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    position_bias: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    for option, form in _REFUSED_OPTIONS.items():
        if options.get(option) is not None:
            raise _UnsupportedError(form)
    if not callable(attention_mask):
        raise _UnsupportedError("an attention mask of its own making")
    scaling = query.shape[-1] ** -0.5 if scaling is None else scaling
    record = _current.get()
    if record.shared:
        query, key, value = map(record.shared.as_rows, (query, key, value))
    call = AttentionCall(query, key, value, attention_mask, scaling, softcap, position_bias)
    output = record.attend(call)
    return (record.shared.as_nodes(output) if record.shared else output), None


AttentionInterface.register(_NAME, _attention)
# The rule itself goes down to each layer, so no tokens x tokens mask is ever built.
AttentionMaskInterface.register(_NAME, lambda *_, mask_function, **__: mask_function)


@contextmanager
def measuring(
    model: Model, settings: FeatureSettings, *, maps: bool = False, kernel: bool = False
) -> Iterator[Measure]:
    """Yield a function that measures a batch. Afterwards the model is as it was.

    A model whose attention cannot be reproduced is refused.
    """
    stream_type = _fused_attention(model.device) if kernel else StreamedAttention
    with evaluating(model), fast_linear(model):
        try:
            stack = _prompt_stack(model)
            if stack not in _layer_counts:
                _layer_counts[stack] = _trial(stack)
        except _UnsupportedError as form:
            raise InputError(
                f"The {model.config.model_type} model has {form}, which attention_geometry cannot "
                "reproduce; choose another model, or give its attention weights to "
                'load_metric("attention_geometry").'
            ) from None
        first_mapped = _layer_counts[stack] - MAP_LAYERS if maps else None
        can_share = model.can_generate() and supports_trees(model)
        with using_attention(stack, _NAME):
            yield partial(_measure, stack, settings, first_mapped, can_share, stream_type)


def _fused_attention(device: torch.device) -> type[StreamedAttention]:
    require_extra("triton", "kernel", "The kernel")
    from triton import knobs

    if device.type != "cuda" and not knobs.runtime.interpret:
        raise InputError(f"The kernel needs a GPU, and the model is on {device}; leave it off.")
    from aura_qa.geometry.fused import FusedAttention

    return FusedAttention


def _prompt_stack(model: Model) -> Model:
    """The layers that read the prompt: no output head, and no decoder after an encoder."""
    if isinstance(model, PeftModel):
        if model.active_peft_config.is_prompt_learning:
            raise _UnsupportedError("a prompt-tuning adapter")
        model = model.get_base_model()
    return model.get_encoder() if model.config.is_encoder_decoder else model.base_model


def _measure(
    stack: Model,
    settings: FeatureSettings,
    first_mapped: int | None,
    can_share: bool,
    stream_type: type[StreamedAttention],
    rows: Sequence[Sequence[int]],
    answers: Sequence[range],
) -> dict[str, Tensor]:
    tokens = Tokens.of([settings.counted(len(ids)) for ids in rows], answers, stack.device)
    shared = _SharedPrefixes(rows, stack.device) if can_share and len(rows) > 1 else None
    record = _Pass(tokens, settings, first_mapped, shared, stream_type)
    with _recording(record):
        if shared:
            shared.run(stack)
        else:
            _states(stack, rows)
    return model_features(record.finish(), settings)


@contextmanager
def _recording(record: _Pass) -> Iterator[None]:
    before = _current.set(record)
    try:
        yield
    finally:
        _current.reset(before)


def _states(stack: Model, rows: Sequence[Sequence[int]]) -> Any:
    """Padding goes on the right, whatever the tokenizer prefers, so that no position moves."""
    ids = pad_sequence([torch.tensor(row) for row in rows], True, -1).to(stack.device)
    return stack(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long(), use_cache=False)[0]


def _trial(stack: Model) -> int:
    """Check streamed against eager attention on a few tokens, and count the attention layers."""
    if not stack._can_set_attn_implementation():
        raise _UnsupportedError("layers that bypass transformers' attention interface")
    rows = [range(3, 11)]
    with using_attention(stack, "eager"):
        expected = _states(stack, rows).float()
    record = _Pass(Tokens.of([range(8)], [range(0)], stack.device), FeatureSettings())
    try:
        with using_attention(stack, _NAME), _recording(record):
            actual = _states(stack, rows).float()
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise _UnsupportedError(f"a custom attention step ({first_line(error)})") from error
    if not record.finish():
        raise _UnsupportedError("no softmax attention")
    config = stack.config.get_text_config()
    if len(record.layers) > getattr(config, "num_hidden_layers", len(record.layers)):
        raise _UnsupportedError("several attention maps in one layer")
    tolerance = 1e-3 if stack.dtype == torch.float32 else 5e-2
    if not (actual - expected).norm() <= tolerance * expected.norm():
        raise _UnsupportedError("an eager attention that is not a plain softmax")
    return len(record.layers)
