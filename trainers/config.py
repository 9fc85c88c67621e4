"""`EmotionRegularizedConfig`."""

from dataclasses import dataclass, field
from typing import Any

from transformers import TrainingArguments

from aura_qa.core.emotions import canonical_emotion
from aura_qa.core.errors import InputError, require_choice
from aura_qa.models.sites import SITES
from aura_qa.reading.prompt import checked_template
from aura_qa.trainers.alignment import ALIGNMENTS
from aura_qa.trainers.subspace import ESTIMATORS

ARMS = ("regularized", "augmented", "plain")
_COMPILE_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _setting(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass
class EmotionRegularizedConfig(TrainingArguments):
    """`TrainingArguments` with the method's settings, and the paper's optimiser as the default."""

    arm: str = _setting(
        "regularized",
        "regularized (tone pairs and the pair loss), augmented (tone pairs) or plain (originals).",
    )
    pair_weight: float = _setting(1.0, "Lambda: the weight of the pair loss.")
    alpha: float = _setting(1.0, "The weight of the relative distance within the pair loss.")
    beta: float = _setting(1.0, "The weight of the cosine distance within the pair loss.")
    alignment: str = _setting(
        "matched", "Which tokens are compared: matched, positional or pooled."
    )
    min_coverage: float = _setting(0.2, "A pair with a smaller share of matched tokens is pooled.")
    max_batch_tokens: int = _setting(
        1200, "The tokens in a batch, both sides of each pair counted."
    )
    max_length: int | None = _setting(None, "Cut longer examples. By default, the model's limit.")
    prompt: str | None = _setting(None, "A template with {context} and {question}.")
    rewriter: str = _setting("framing", "What makes tone variants when the data has none.")
    tones: list[str] | None = _setting(None, "Draw pairs from these tones only.")
    lora_rank: int = _setting(16, "The LoRA rank, without a peft_config. 0 trains every weight.")
    load_in_4bit: bool = _setting(False, "QLoRA: load a model that is given by name in NF4.")
    compile_blocks: str | None = _setting(
        None, "A torch.compile mode, such as default: compile the blocks, for long GPU runs."
    )
    cuda_graphs: bool = _setting(False, "Replay a LoRA step as CUDA graphs, if the model allows.")
    site: str | None = _setting(None, "Where states are read: block (default), mlp or attention.")
    layers: list[int] | None = _setting(None, "The layers to regularise. By default, all.")
    subspace_estimator: str = _setting("contrast", "How a subspace is fitted: contrast or svd.")
    subspace_rank: int | None = _setting(None, "By default, tones - 1 for contrast and 32 for svd.")
    subspace_passages: int = _setting(64, "How many training passages a subspace is fitted to.")
    validation_fraction: float = _setting(
        0.05, "The share of questions held out (256 at most) when there is no eval_dataset."
    )
    early_stopping_patience: int = _setting(
        3, "Stop after this many evaluations without a new best. 0 never stops early."
    )

    # Stock settings with other defaults.
    learning_rate: float = _setting(3e-4, "AdamW's peak learning rate.")
    weight_decay: float = _setting(0.01, "AdamW's weight decay.")
    lr_scheduler_type: str = _setting("cosine", "The learning rate schedule.")
    warmup_steps: float = _setting(50, "Warm-up steps, or below 1 their share of all steps.")
    per_device_train_batch_size: int = _setting(64, "The most questions in a training batch.")
    per_device_eval_batch_size: int = _setting(64, "The most questions in an evaluation batch.")
    logging_steps: float = _setting(10, "Steps between logs.")
    logging_nan_inf_filter: bool = _setting(False, "Hide losses that are not finite. It is slow.")
    eval_strategy: str = _setting("steps", "When to evaluate: steps, epoch or no.")
    eval_steps: float | None = _setting(100, "Steps between evaluations.")
    save_strategy: str = _setting(None, "When to save. By default, at each evaluation.")
    save_steps: float = _setting(None, "Steps between checkpoints. By default, eval_steps.")
    save_total_limit: int | None = _setting(2, "How many checkpoints to keep.")
    load_best_model_at_end: bool = _setting(None, "By default, if each evaluation is saved.")
    metric_for_best_model: str | None = _setting("answer_loss", "What early stopping watches.")
    restore_callback_states_from_checkpoint: bool = _setting(True, "Early stopping resumes too.")
    hub_private_repo: bool | None = _setting(True, "Whether a new Hub repository is private.")

    def __post_init__(self) -> None:
        self.arm = self.arm.replace("regularised", "regularized")
        self.prompt = checked_template(self.prompt)
        self.tones = self.tones and [canonical_emotion(tone) for tone in self.tones]
        self._check()
        if self.save_strategy is None:
            self.save_strategy = "epoch" if self.eval_strategy == "epoch" else "steps"
        if self.save_steps is None:
            self.save_steps = self.eval_steps or self.logging_steps
        if self.load_best_model_at_end is None:
            # A best step that was not saved could not be loaded.
            self.load_best_model_at_end = self.eval_strategy != "no" and (
                self.save_strategy == "best"
                or self.save_strategy == self.eval_strategy == "epoch"
                or (self.save_strategy, self.save_steps) == (self.eval_strategy, self.eval_steps)
            )
        # The stock rule takes any name that does not end in "loss" for a score to raise.
        watches_ratio = (self.metric_for_best_model or "").endswith("pair_ratio")
        if self.greater_is_better is None and watches_ratio:
            self.greater_is_better = False
        super().__post_init__()  # type: ignore[no-untyped-call]

    def _check(self) -> None:
        require_choice("arm", self.arm, ARMS)
        require_choice("alignment", self.alignment, ALIGNMENTS)
        require_choice("site", self.site or "block", SITES)
        require_choice("subspace_estimator", self.subspace_estimator, ESTIMATORS)
        require_choice("compile_blocks", self.compile_blocks or "default", _COMPILE_MODES)
        least = dict.fromkeys(
            ("pair_weight", "alpha", "beta", "lora_rank", "learning_rate", "weight_decay", "seed"),
            0,
        )
        least |= dict.fromkeys(("max_batch_tokens", "gradient_accumulation_steps"), 1)
        least |= dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), 1)
        for name, bound in least.items():
            if not getattr(self, name) >= bound:
                raise InputError(f"{name} cannot be {getattr(self, name)}; give {bound} or more.")
        if not 0 < self.validation_fraction < 1:
            raise InputError(
                "validation_fraction must lie between 0 and 1; "
                "to hold nothing out, set eval_strategy to no."
            )
        # A checkpoint's other files are pickles, and hold local paths.
        require_choice("hub_strategy", self.hub_strategy, ("end", "every_save"))
        for name in ("label_smoothing_factor", "auto_find_batch_size", "batch_eval_metrics"):
            if getattr(self, name):
                raise InputError(f"{name} does not work with this trainer; leave it unset.")
