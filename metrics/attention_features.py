"""Attention geometry features from `Reductions`: the one place where they are defined."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize
from torch.nn.utils.rnn import pad_sequence

from aura_qa.core.errors import InputError
from aura_qa.metrics.attention_reductions import MAP_BINS, Reductions, Tokens

HEAD_FEATURES = (
    "center_of_mass_distance",
    "tail_mass",
    "locality",
    "key_entropy",
    "row_entropy",
    "top1_margin",
    "gini",
    "sink_mass",
    "focus_to",
    "focus_to_entropy",
    "focus_from_entropy",
    "focus_from_topk_mass",
)
_SUMMARIES = tuple(
    f"{name}_{summary}" for name in HEAD_FEATURES for summary in ("mean", "std", "q25", "q75")
)
FEATURES = (*_SUMMARIES, "persistence", "curvature", "topk_overlap", "head_similarity")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings:
    tail_distance: int = 16
    """Attention further away than this many tokens counts as tail mass."""
    top_k: int = 5
    """The k of `topk_overlap` and `focus_from_topk_mass`."""
    drop_first_token: bool = False
    """Leave out the first token, the usual attention sink, and renormalise each row."""
    per_layer: bool = False
    """Add `<feature>_per_layer`: the values whose mean is the feature."""
    per_head: bool = False
    """Add `<stem>_per_head`, shaped (layers, heads)."""

    def __post_init__(self) -> None:
        for name, least in (("tail_distance", 0), ("top_k", 1)):
            if getattr(self, name) < least:
                raise InputError(f"{name} cannot be {getattr(self, name)}; give {least} or more.")

    def counted(self, length: int) -> range:
        """The positions that count in a row of `length` tokens."""
        return range(int(self.drop_first_token), length)


@dataclass(frozen=True)
class LayerFeatures:
    """What is kept of a layer. Each tensor has the batch first."""

    heads: Tensor
    """`(batch, heads, len(HEAD_FEATURES))`"""
    topk_overlap: Tensor
    head_similarity: Tensor
    profile: Tensor
    """`(batch, tokens)`: the attention that each key gets, averaged over queries and heads."""
    attention_map: Tensor | None


def layer_features(layers: Sequence[Reductions], tokens: Tokens, top_k: int) -> list[LayerFeatures]:
    """Several layers with as many heads at once, since small calls cost more than their work."""
    names = [field.name for field in fields(Reductions) if field.name != "to_bins"]
    sums = Reductions(*(torch.stack([getattr(x, name) for x in layers]) for name in names))
    valid, count = tokens.valid[:, None], tokens.count

    def over_queries(values: Tensor) -> Tensor:
        return (values * valid).sum(-1) / count[..., 0]

    received = sums.received / count
    # Stable, so that ties go to the earlier token, with the tokens that do not count last.
    ranked, order = received.masked_fill(~valid, -1).sort(dim=-1, descending=True, stable=True)
    ranks = torch.arange(1, valid.shape[-1] + 1, device=valid.device)
    sent = _shares(sums.from_answer)
    values = {
        "center_of_mass_distance": over_queries(sums.offset.abs()),
        "tail_mass": over_queries(sums.tail),
        "locality": over_queries(sums.distance),
        "key_entropy": torch.special.entr(received).sum(-1),
        "row_entropy": over_queries(sums.entropy),
        "top1_margin": over_queries(sums.margin),
        "gini": (ranked.clamp(min=0) * ((count + 1 - 2 * ranks) / count)).sum(-1),
        "sink_mass": received[..., 0],
    }
    focus = {
        "focus_to": over_queries(sums.to_answer),
        "focus_to_entropy": torch.special.entr(_shares(sums.to_answer * valid)).sum(-1),
        "focus_from_entropy": torch.special.entr(sent).sum(-1),
        "focus_from_topk_mass": sent.topk(min(top_k, len(ranks))).values.sum(-1),
    }
    has_answer = tokens.answer.any(-1, keepdim=True)
    values |= {name: value.where(has_answer, torch.nan) for name, value in focus.items()}

    is_top = (ranks <= count.clamp(max=top_k)).to(received).expand_as(received)
    heads = torch.stack([values[name] for name in HEAD_FEATURES], dim=-1)
    # The cosine of two sets of k tokens is their overlap divided by k.
    overlap = _mean_cosine(torch.zeros_like(received).scatter(-1, order, is_top))
    maps = [
        None if x.to_bins is None else tokens.bin_shares.mT @ x.to_bins * (MAP_BINS / count)
        for x in layers
    ]
    parts = heads, overlap, _mean_cosine(received), received.mean(-2), maps
    return [*map(LayerFeatures, *parts, strict=True)]


def model_features(layers: Sequence[LayerFeatures], settings: FeatureSettings) -> dict[str, Tensor]:
    """Each of `FEATURES` as `(batch,)`, and what else was asked for, on the CPU."""
    # Layers may differ in their number of heads.
    by_head = [layer.heads.to(layers[0].heads.device).transpose(0, 1) for layer in layers]
    heads = pad_sequence(by_head, True, torch.nan).permute(3, 2, 0, 1)
    mean = heads.nanmean(-1)
    spread = (heads - mean[..., None]).square().nanmean(-1).sqrt()
    quartiles = heads.nanquantile(heads.new_tensor([0.25, 0.75]), dim=-1)
    summaries = torch.stack([mean, spread, *quartiles], dim=1).flatten(0, 1)
    profiles = _by_layer([layer.profile for layer in layers])
    per_layer = dict(zip(_SUMMARIES, summaries, strict=True)) | {
        "persistence": cosine_similarity(profiles[:, :-1], profiles[:, 1:], dim=-1),
        "curvature": profiles.diff(dim=1).diff(dim=1).norm(dim=-1),
        "topk_overlap": _by_layer([layer.topk_overlap for layer in layers]),
        "head_similarity": _by_layer([layer.head_similarity for layer in layers]),
    }
    features = {name: values.mean(-1) for name, values in per_layer.items()}
    if settings.per_layer:
        features |= {f"{name}_per_layer": values for name, values in per_layer.items()}
    if settings.per_head:
        features |= {f"{name}_per_head": x for name, x in zip(HEAD_FEATURES, heads, strict=True)}
    if maps := [layer.attention_map for layer in layers if layer.attention_map is not None]:
        features["attention_map"] = _by_layer(maps).mean(1)
    return {name: values.cpu() for name, values in features.items()}


def _by_layer(values: Sequence[Tensor]) -> Tensor:
    return torch.stack([value.to(values[0].device) for value in values], dim=1)


def _shares(mass: Tensor) -> Tensor:
    """`mass` scaled to sum to 1, or zeros where there is none."""
    return normalize(mass, p=1, dim=-1, eps=torch.finfo(mass.dtype).tiny)


def _mean_cosine(vectors: Tensor) -> Tensor:
    """The mean over pairs of heads, from the length of their sum. NaN for a single head."""
    heads = vectors.shape[-2]
    pairs = heads * (heads - 1) or torch.nan
    return (normalize(vectors, dim=-1).sum(-2).square().sum(-1) - heads) / pairs
