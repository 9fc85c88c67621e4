"""What the trainer makes before its first step: variants, the model, a subspace, an adapter."""

import warnings
from dataclasses import replace
from pathlib import Path

import torch
from accelerate.utils import broadcast_object_list
from datasets import Dataset
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
from transformers import set_seed

from aura_qa.core.emotions import EMOTIONS, ORIGINAL
from aura_qa.core.errors import InputError
from aura_qa.data.groups import column, split_groups
from aura_qa.data.qa import as_qa
from aura_qa.models.loading import Model, Tokenizer, load_model
from aura_qa.tones.rewriting import rewrite
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.subspace import EmotionSubspace

_MOST_VALIDATION_QUESTIONS = 256
# Their kernels read the weights of two layers without calling them, which bypasses an adapter.
_MAMBA_TYPES = ("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h")


def hold_out(dataset: Dataset, args: EmotionRegularizedConfig) -> tuple[Dataset, Dataset]:
    """Training and validation rows, split by group."""
    dataset = as_qa(dataset)
    share = min(
        args.validation_fraction, _MOST_VALIDATION_QUESTIONS / len(set(column(dataset, "id")))
    )
    return split_groups(dataset, share * len(dataset), args.seed)


def tone_variants(dataset: Dataset, args: EmotionRegularizedConfig) -> Dataset:
    """The dataset's own variants, or else those of `args.rewriter`."""
    dataset = as_qa(dataset)
    ids = column(dataset, "id")
    if "tone" in dataset.column_names and set(column(dataset, "tone")) != {ORIGINAL}:
        if len(set(ids)) == len(ids):
            raise InputError(
                "The data has a tone column, but no question appears in two tones; "
                "give a question's variants the same id, or remove the column."
            )
        return dataset
    tones = [tone for tone in args.tones or EMOTIONS if tone != ORIGINAL]
    # One process first, so that the others find an LLM's replies in the cache.
    with args.main_process_first(desc="rewriting"):
        return rewrite(dataset, args.rewriter, tones=tones, seed=args.seed)


def load_for_training(
    model: str | Path | Model,
    tokenizer: Tokenizer | None,
    peft_config: PeftConfig | None,
    args: EmotionRegularizedConfig,
) -> tuple[Model, Tokenizer]:
    trains_all = not args.lora_rank and peft_config is None
    if args.load_in_4bit and (trains_all or not isinstance(model, str | Path)):
        raise InputError("load_in_4bit needs a model's name and an adapter; give both.")
    return load_model(
        model,
        tokenizer,
        device=args.device,
        dtype=torch.float32 if trains_all else None,  # 16 bits would round the updates away
        trainable=True,
        in_4bit=args.load_in_4bit,
        whole=True,
    )


def checked_subspace(
    subspace: EmotionSubspace | str | Path | None,
    model: Model,
    tokenizer: Tokenizer,
    variants: Dataset,
    args: EmotionRegularizedConfig,
) -> EmotionSubspace:
    """The given subspace if it suits the model and settings, or one fitted to `variants`."""
    if subspace is None:
        fitted = EmotionSubspace.fit(
            model,
            tokenizer,
            variants,
            estimator=args.subspace_estimator,
            rank=args.subspace_rank,
            site=args.site or "block",
            layers=args.layers,
            prompt=args.prompt,
            passages=args.subspace_passages,
            seed=args.seed,
        )
        # Rounding may differ between devices, and every process must minimise the same loss.
        shared: EmotionSubspace = broadcast_object_list([fitted])[0]
        return shared
    if not isinstance(subspace, EmotionSubspace):
        subspace = EmotionSubspace.from_pretrained(subspace)
    subspace.require_model(model)
    if args.site not in (None, subspace.site):
        raise InputError(
            f"The subspace was fitted at the {subspace.site} site, not {args.site}; "
            "leave site unset."
        )
    if args.layers is None:
        return subspace
    if not args.layers or not set(args.layers) <= set(subspace.layers):
        raise InputError(
            f"The subspace has only layers {list(subspace.layers)}; choose from those."
        )
    kept = [subspace.layers.index(layer) for layer in args.layers]
    return replace(
        subspace,
        basis=subspace.basis[kept],
        mean=subspace.mean[kept],
        centroids=subspace.centroids[kept],
        layers=tuple(args.layers),
    )


def with_adapter(
    model: Model, peft_config: PeftConfig | None, args: EmotionRegularizedConfig
) -> Model:
    if isinstance(model, PeftModel):
        if peft_config is not None:
            raise InputError(
                "The model already has an adapter; leave out peft_config, or merge it."
            )
        if not any(weight.requires_grad for weight in model.parameters()):
            raise InputError("The model's adapter is frozen; load it with is_trainable=True.")
    elif peft_config is not None or args.lora_rank:
        set_seed(args.seed)
        default = LoraConfig(
            r=args.lora_rank or 1,
            lora_alpha=2 * args.lora_rank,
            target_modules="all-linear",
            exclude_modules=_unadaptable(model) or None,
            task_type="CAUSAL_LM",
        )
        with warnings.catch_warnings():
            # PEFT corrects this itself for GPT-2 style layers.
            warnings.filterwarnings("ignore", "fan_in_fan_out")
            model = get_peft_model(model, peft_config or default)
    if isinstance(model, PeftModel) and model.active_peft_config.is_prompt_learning:
        raise InputError("Virtual tokens would shift the compared positions; use a LoRA adapter.")
    return model


def _unadaptable(model: Model) -> list[str]:
    """Linear layers on which LoRA fails. A router that is one returns more than a tensor."""
    routers = [
        name
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and type(module).__name__.endswith("Router")
    ]
    return ["dt_proj", "out_proj"] if model.config.model_type in _MAMBA_TYPES else routers
