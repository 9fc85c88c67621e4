"""`EmotionSubspace`: the directions along which tone moves a model's states."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch
from datasets import Dataset
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.utils.hub import cached_file

from aura_qa.core.errors import InputError, first_line, require_choice
from aura_qa.core.files import read_json, write_json, writing_whole
from aura_qa.core.names import public_name
from aura_qa.hub_cards.cards import write_card
from aura_qa.hub_cards.publishing import Pushed, push_saved
from aura_qa.models.loading import Model, Tokenizer, load_model
from aura_qa.models.sites import blocks
from aura_qa.reading.prompt import QAPrompt
from aura_qa.trainers.tone_states import ToneStates, tone_states

ESTIMATORS = ("contrast", "svd")
FORMAT_VERSION = 1
DEFAULT_PASSAGES = 256
CONFIG_FILE, TENSOR_FILE = "subspace_config.json", "subspace.safetensors"
_TENSORS = ("basis", "mean", "centroids")
_SVD_RANK = 32


@dataclass(frozen=True, eq=False, repr=False)
class EmotionSubspace:
    """An orthonormal `basis` `(layers, hidden, k)` and a `mean` `(layers, hidden)` of one model.

    `centroids` `(layers, tones, k)` holds the mean shift of each of `tones`, in that basis.
    """

    basis: Tensor
    mean: Tensor
    centroids: Tensor
    tones: tuple[str, ...]
    layers: tuple[int, ...]
    site: str
    estimator: str
    model: str
    model_signature: str

    @classmethod
    def fit(
        cls,
        model: str | Path | Model,
        tokenizer: Tokenizer | None,
        variants: Dataset,
        *,
        estimator: str = "contrast",
        rank: int | None = None,
        site: str = "block",
        layers: Sequence[int] | None = None,
        prompt: str | None = None,
        passages: int = DEFAULT_PASSAGES,
        seed: int = 0,
    ) -> Self:
        """Fit to the mean context states of up to `passages` passages in each of their tones.

        `contrast` spans the tones' mean shifts, so its rank is at most one less than the number
        of tones. `svd` takes the top directions of the centred states, 32 by default. `variants`
        may be tone variants, parallel text without questions, or plain passages to be framed.
        """
        require_choice("estimator", estimator, ESTIMATORS)
        model, tokenizer = load_model(model, tokenizer)
        layers = tuple(range(len(blocks(model))) if layers is None else layers)
        found = tone_states(
            model,
            QAPrompt(tokenizer, prompt),
            variants,
            site=site,
            layers=layers,
            passages=passages,
            seed=seed,
        )
        basis = _directions(found, estimator, rank)
        return cls(
            basis=basis,
            mean=found.states.mean(1),
            centroids=found.tone_shifts() @ basis,
            tones=tuple(found.tone_names),
            layers=layers,
            site=site,
            estimator=estimator,
            model=public_name(model.name_or_path),
            model_signature=_signature(model),
        )

    @property
    def rank(self) -> int:
        return self.basis.shape[-1]

    def digest(self) -> str:
        """A short name for the content, which run records use to tell subspaces apart."""
        content = self.basis.numpy().tobytes() + self.mean.numpy().tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def require_model(self, model: Model) -> None:
        if _signature(model) != self.model_signature:
            raise InputError(
                f"The subspace was fitted on another model ({self.model or 'unnamed'}); "
                "fit one on this model, or leave it out to have one fitted."
            )

    def save_pretrained(self, folder: str | Path, **card: Any) -> None:
        """`card` adds `findings`, `tables`, a `figure` or `sources` to the folder's card."""
        with writing_whole(Path(folder) / TENSOR_FILE) as scratch:
            save_file({name: getattr(self, name).contiguous() for name in _TENSORS}, scratch)
        names = [field.name for field in fields(self) if field.name not in _TENSORS]
        config = {"format_version": FORMAT_VERSION} | {name: getattr(self, name) for name in names}
        write_json(Path(folder) / CONFIG_FILE, config)
        settings = {name: config[name] for name in ("model", "site", "estimator", "tones")}
        settings |= {"layers": self.layers, "rank": self.rank}
        metadata = {"library_name": "aura-qa", "tags": ["interpretability"]}
        write_card(Path(folder), "subspace.md", metadata, settings=settings, **card)

    def push_to_hub(self, repo_id: str, **options: Any) -> Pushed:
        """The options are those of `aura_qa.push`."""
        return push_saved(self.save_pretrained, repo_id, **options)

    @classmethod
    def from_pretrained(cls, name: str | Path, *, revision: str | None = None) -> Self:
        """Load from a folder or a Hub repository."""
        try:
            config = read_json(Path(str(cached_file(name, CONFIG_FILE, revision=revision))))
            tensors = load_file(str(cached_file(name, TENSOR_FILE, revision=revision)))
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{name} holds no whole subspace ({first_line(error)}); "
                "give a folder that `aura-qa subspace` wrote."
            ) from error
        if config.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{name} was written by a newer aura-qa; upgrade to open it.")
        config |= {"tones": tuple(config["tones"]), "layers": tuple(config["layers"])}
        return cls(**config, **tensors)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return (
            f"EmotionSubspace(model={self.model!r}, site={self.site!r}, "
            f"estimator={self.estimator!r}, layers={len(self.layers)}, rank={self.rank})"
        )


def _directions(found: ToneStates, estimator: str, rank: int | None) -> Tensor:
    points = found.tone_shifts() if estimator == "contrast" else found.states
    most = min(points.shape[1:]) - 1
    if rank is None:
        rank = most if estimator == "contrast" else min(_SVD_RANK, most)
    if not 1 <= rank <= most:
        raise InputError(f"rank cannot be {rank} for {estimator} on this data; give 1 to {most}.")
    # In double precision, since the loss relies on the basis being orthonormal.
    centred = (layer.double() - layer.double().mean(0) for layer in points)
    tops = [torch.linalg.svd(layer, full_matrices=False).Vh[:rank].T.float() for layer in centred]
    return torch.stack(tops)


def _signature(model: Model) -> str:
    """The model's shape and its embeddings' signs, which no name, precision or adapter changes."""
    embeddings = model.get_input_embeddings().weight[:1024].detach()
    signs = embeddings.signbit().cpu().numpy().tobytes()
    shape = f"{model.config.model_type}-{len(blocks(model))}x{embeddings.shape[1]}"
    return f"{shape}-{hashlib.sha256(signs).hexdigest()[:16]}"
