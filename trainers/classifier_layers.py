"""Cutting a sequence classifier in two: frozen layers below, and a top that reads their states."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from aura_qa.core.errors import InputError
from aura_qa.models.loading import Model, evaluating
from aura_qa.trainers.classifier_folding import FoldedLayer


class _CutReached(Exception):
    """Carries the states out of a forward pass, so that the layers above are not run."""


class _StatesAsEmbeddings(nn.Module):
    def forward(self, input_ids: None = None, inputs_embeds: Any = None, *_: Any, **__: Any) -> Any:
        return inputs_embeds


def encoder_layers(model: Model) -> nn.ModuleList:
    stacks = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    if not stacks or not hasattr(model.base_model, "embeddings"):
        raise _cannot_cut(model)
    return stacks[0]


def frozen_states(model: Model, trained_layers: int, token_ids: Sequence[list[int]]) -> Tensor:
    """What enters the first trained layer, as `(tokens, hidden)` with the rows end to end.

    An encoder-decoder is not cut, so its states are its token ids.
    """
    if model.config.is_encoder_decoder:
        return torch.tensor([token for row in token_ids for token in row])

    def stop(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        raise _CutReached(arguments[0])

    ids, mask = _padded([torch.tensor(row) for row in token_ids], model.device)
    with encoder_layers(model)[-trained_layers].register_forward_pre_hook(stop):
        try:
            model(input_ids=ids, attention_mask=mask)
        except _CutReached as reached:
            states: Tensor = reached.args[0]
            return states[mask].cpu()
    raise _cannot_cut(model)


def top_logits(top: Model, states: Sequence[Tensor]) -> Tensor:
    """The logits of rows whose frozen states are `(tokens, hidden)` each."""
    padded, mask = _padded(states, top.device)
    inputs = {"inputs_embeds" if padded.is_floating_point() else "input_ids": padded}
    logits: Tensor = top(**inputs, attention_mask=mask).logits
    return logits


def whole_logits(model: Model, token_ids: Sequence[list[int]]) -> Tensor:
    return top_logits(model, [torch.tensor(row) for row in token_ids])


def fold_last_layer(model: Model, probe: Sequence[list[int]]) -> None:
    """Have the last layer compute one token, if the logits on `probe` stay the same."""
    with evaluating(model), suppress(InputError):
        layers, expected = encoder_layers(model), whole_logits(model, probe)
        for _ in _last_layer_forms(layers):
            if _gives(lambda: whole_logits(model, probe), expected):
                return


def cut_top(model: Model, trained_layers: int, probe: Sequence[list[int]]) -> Model:
    """A copy of the model's last layers and head, in the fastest form that gives its logits.

    Each form is tried on the `probe` token ids, so nothing is assumed from the model's name.
    """
    count = len(
        _decoder_layers(model) if model.config.is_encoder_decoder else encoder_layers(model)
    )
    if not 1 <= trained_layers <= count:
        raise InputError(f"Cannot train {trained_layers} of {count} layers; give 1 to {count}.")
    if model.config.is_encoder_decoder:
        top = copy.deepcopy(model)
        top.base_model.requires_grad_(False)
        _decoder_layers(top)[-trained_layers:].requires_grad_()
        return top
    with evaluating(model):
        expected = whole_logits(model, probe)
        states = frozen_states(model, trained_layers, probe).split([*map(len, probe)])
        top = _top_alone(model, trained_layers)
        for _ in _last_layer_forms(encoder_layers(top)):
            if _gives(lambda: top_logits(top, states), expected):
                return top.requires_grad_()
    raise _cannot_cut(model)


def output_layer(model: Model) -> tuple[str, nn.Linear]:
    return [(name, x) for name, x in model.named_modules() if isinstance(x, nn.Linear)][-1]


def replace_head(model: Model, labels: Sequence[str]) -> nn.Linear:
    """Give the model a new output layer, with one logit for each label."""
    name, old = output_layer(model)
    head = nn.Linear(old.in_features, len(labels), device=old.weight.device)
    model.set_submodule(name, head)
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: index for index, label in enumerate(labels)}
    model.num_labels = len(labels)
    return head


def _decoder_layers(model: Model) -> nn.ModuleList:
    return next(part for part in model.get_decoder().modules() if isinstance(part, nn.ModuleList))


def _gives(compute: Callable[[], Tensor], expected: Tensor) -> bool:
    # A form that does not fit the architecture may fail in any of these ways.
    with suppress(AttributeError, IndexError, RuntimeError, TypeError, ValueError):
        return bool((compute() - expected).norm() <= 1e-3 * expected.norm())
    return False


def _top_alone(model: Model, trained_layers: int) -> Model:
    frozen = list(encoder_layers(model).named_children())[:-trained_layers]
    left_out = {id(layer): None for _, layer in frozen}
    top = copy.deepcopy(model, left_out | {id(model.base_model.embeddings): _StatesAsEmbeddings()})
    layers = encoder_layers(top)
    for name, _ in frozen:
        # `del layers[0]` would renumber the rest, whose weights must keep their names.
        delattr(layers, name)
    return top


def _last_layer_forms(layers: nn.ModuleList) -> Iterator[None]:
    """Put the folded last layer in place, then the whole one."""
    name, last = list(layers.named_children())[-1]
    if all(hasattr(last, part) for part in ("attention", "intermediate", "output")):
        setattr(layers, name, FoldedLayer(last))
        yield
        setattr(layers, name, last)
    yield


def _padded(rows: Sequence[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    lengths = torch.tensor([*map(len, rows)])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    return pad_sequence(list(rows), batch_first=True).to(device), mask.to(device)


def _cannot_cut(model: Model) -> InputError:
    return InputError(
        f"The top layers of this {model.config.model_type} model cannot run on cached states; "
        "use an encoder such as BERT, RoBERTa or ModernBERT, or T5."
    )
