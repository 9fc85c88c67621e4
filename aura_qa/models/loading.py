"""Loading a model by Hub id or folder, on the best device and in a type that is fast there."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError
from peft import PeftConfig, PeftModel
from safetensors import SafetensorError
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BitsAndBytesConfig,
)
from transformers.utils.hub import cached_file
from transformers.utils.peft_utils import find_adapter_config_file

from aura_qa.core.errors import InputError, first_line, require_choice, require_extra
from aura_qa.core.hashing import digest

# transformers and peft resolve most attributes at run time, so stricter types would mislead.
type Model = Any
type Tokenizer = Any

# For models with relative positions, such as T5, which state no limit of their own.
_DEFAULT_TOKEN_LIMIT = 4096
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_REMEDIES = {
    GatedRepoError: "accept its terms on the Hub, and run `hf auth login`",
    LocalEntryNotFoundError: "connect to the Hub, or give a model folder",
    SafetensorError: "download or save its weights again",
    ImportError: "install the package that it needs",
}


def default_device() -> torch.device:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.device(PartialState().device)
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def default_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where a GPU has it. On many CPUs it is a hundred times slower than float32."""
    if chosen := os.environ.get("AURA_QA_DTYPE"):
        require_choice("AURA_QA_DTYPE", chosen, _DTYPES)
        return _DTYPES[chosen]
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def on_device(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Host values as a tensor, without waiting for the work that a GPU has queued."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=device.type == "cuda")


def mixed_precision(device: torch.device) -> torch.autocast:
    """For a float32 model: products in the type that is fast on this device."""
    return torch.autocast(device.type, torch.bfloat16, default_dtype(device) == torch.bfloat16)


def load_model(
    model: str | Path | Model,
    tokenizer: Tokenizer | None = None,
    *,
    auto_class: Any = None,
    device: torch.device | None = None,
    dtype: torch.dtype | None = None,
    trainable: bool = False,
    in_4bit: bool = False,
    whole: bool = False,
) -> tuple[Model, Tokenizer]:
    """A model and its tokenizer. One that is already loaded is returned as it is.

    `auto_class` defaults to the causal or encoder-decoder language model. An adapter is merged
    into its base model, unless it is to be trained further. A checkpoint that lacks layers, or
    with `whole` any weight, is refused: transformers would make them up.
    """
    if isinstance(model, str | Path):
        name = str(model)
        tokenizer = tokenizer or load_tokenizer(name)
        device = device or default_device()
        options: dict[str, Any] = {"dtype": dtype or default_dtype(device)}
        if in_4bit:
            options |= {"quantization_config": _nf4(options["dtype"]), "device_map": {"": device}}
        with naming_failures(name):
            model = _load_weights(name, auto_class, device, options, trainable, whole)
    elif tokenizer is None:
        if not model.name_or_path:
            raise InputError("This model has no name to find its tokenizer by; pass a tokenizer.")
        tokenizer = load_tokenizer(model.name_or_path)
    return model, tokenizer


def load_tokenizer(name: str) -> Tokenizer:
    with naming_failures(name):
        base = _adapter_base(name)
        own = not base or cached_file(
            name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False
        )
        # Where mistral-common is installed, its tokenizer would be chosen, which has no offsets.
        tokenizer = AutoTokenizer.from_pretrained(
            name if own else base, trust_remote_code=False, mistral_format=False
        )
    # Without files, many tokenizers are built with little more than their special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise InputError(f"Model {name} has no tokenizer; save one beside its weights.")
    return tokenizer


def model_revision(name: str) -> str:
    """The Hub commit, or a digest of a folder's files: it changes whenever the weights do."""
    with naming_failures(name):
        base = _adapter_base(name)
        config = Path(str(cached_file(name, "adapter_config.json" if base else "config.json")))
        revision = config.parent.name
        if Path(name).is_dir():
            if not (Path(name) / config.name).exists():
                raise FileNotFoundError("the folder has no config.json")
            files = sorted(path for path in Path(name).iterdir() if path.is_file())
            revision = digest([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    return f"{revision} on {model_revision(base)}" if base else revision


def token_limit(model: Model) -> int:
    config = model.config.get_text_config()
    stated = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next(filter(None, stated), _DEFAULT_TOKEN_LIMIT)


def short_rope_limit(model: Model) -> float:
    """With LongRoPE, one position past this changes the frequencies of a whole forward pass."""
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    is_long = rope.get("rope_type") == "longrope"
    return int(rope["original_max_position_embeddings"]) if is_long else math.inf


def input_limit(model: Model, tokenizer: Tokenizer) -> int:
    """An encoder's longest input. Some have positions that no token may take."""
    return int(min(token_limit(model), tokenizer.model_max_length))


def is_encoder(config: Any) -> bool:
    """Whether this is a model such as BERT, which reads but cannot reply."""
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not (
        config.is_encoder_decoder or getattr(config, "is_decoder", False)
    )


@contextmanager
def evaluating(model: Model) -> Iterator[None]:
    """No dropout and no gradients; afterwards each module is in the mode that it was in."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def using_attention(model: Model, implementation: str) -> Iterator[None]:
    """Run with a registered attention function, then give the model its own setting back."""
    before = model.config._attn_implementation
    if before == implementation:
        yield
        return
    model.set_attn_implementation(implementation)
    try:
        yield
    finally:
        model.set_attn_implementation(before)


def _adapter_base(name: str) -> str | None:
    if find_adapter_config_file(name) is None:
        return None
    return PeftConfig.from_pretrained(name).base_model_name_or_path


def _nf4(dtype: torch.dtype) -> BitsAndBytesConfig:
    require_extra("bitsandbytes", "qlora", "load_in_4bit")
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )


def _load_weights(
    name: str,
    auto_class: Any,
    device: torch.device,
    options: dict[str, Any],
    trainable: bool,
    whole: bool,
) -> Model:
    if base := _adapter_base(name):
        whole = whole and auto_class is None  # a classifier's adapter brings its own head
        model = _load_weights(base, auto_class, device, options, trainable=False, whole=whole)
        model = PeftModel.from_pretrained(model, name, is_trainable=trainable)
        if trainable or model.active_peft_config.is_prompt_learning:
            return model
        # Merging would round a small update away in 16 bits.
        return model.merge_and_unload() if options["dtype"] == torch.float32 else model
    if auto_class is None:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if whole and is_encoder(config):
            raise InputError(f"{name} is an encoder, which cannot reply; give a language model.")
        auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    # An adapter records this name, and must find its base from any working directory.
    source = str(Path(name).resolve()) if Path(name).is_dir() else name
    # Left alone, transformers fetches compiled kernels from the Hub and runs them.
    model, report = auto_class.from_pretrained(
        source,
        **options,
        trust_remote_code=False,
        use_kernels=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # to name them below
    )
    if misshapen := [key for key, *_ in report["mismatched_keys"]]:
        raise InputError(
            f"{name} has weights such as {min(misshapen)} in another shape than its config.json "
            "states; restore the config that they were saved with."
        )
    if missing := [key for key in report["missing_keys"] if whole or _shapes_states(model, key)]:
        raise InputError(
            f"{name} lacks weights such as {min(missing)}, so its output would be random; "
            "give a model that was trained for this task."
        )
    return model.to(device)


def _shapes_states(model: Model, weight: str) -> bool:
    """States can be read without a head or a pooler. An encoder-decoder may lack a half."""
    in_base = model.base_model is model or weight.startswith(f"{model.base_model_prefix}.")
    return in_base and "pooler" not in weight and not model.config.is_encoder_decoder


@contextmanager
def naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ImportError, OSError, SafetensorError, ValueError) as error:
        cause = error.__cause__ or error  # transformers turns the Hub's errors into OSError
        remedy = next(
            (text for kind, text in _REMEDIES.items() if isinstance(cause, kind)),
            "give a Hub id or a model folder",
        )
        raise InputError(f"Model {name} did not load ({first_line(error)}); {remedy}.") from error
