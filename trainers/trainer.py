"""`EmotionRegularizedTrainer`."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from peft import PeftConfig
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import EarlyStoppingCallback, EvalPrediction, TrainerCallback
from transformers.trainer_utils import EvalLoopOutput, denumpify_detensorize

from aura_qa.core.errors import InputError
from aura_qa.models.loading import (
    Model,
    Tokenizer,
    evaluating,
    on_device,
    short_rope_limit,
    token_limit,
)
from aura_qa.reading.prompt import QAPrompt
from aura_qa.trainers.batches import PairBatch, PairCollator
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.execution import Execution
from aura_qa.trainers.objective import SUMS, Objective, Terms, figures
from aura_qa.trainers.preparation import (
    checked_subspace,
    hold_out,
    load_for_training,
    tone_variants,
    with_adapter,
)
from aura_qa.trainers.publishing import PublishingTrainer
from aura_qa.trainers.questions import Question, encode_questions
from aura_qa.trainers.sampler import Draw, PairSampler, draw_batches, share_of_rank
from aura_qa.trainers.subspace import EmotionSubspace

logger = logging.getLogger(__name__)

_REPLACED = ("data_collator", "compute_loss_func", "model_init", "preprocess_logits_for_metrics")


class EmotionRegularizedTrainer(PublishingTrainer):
    """Trains a causal reader under `answer cross-entropy + pair_weight * pair loss`.

    Args:
        model: A name or a loaded model. It gets a LoRA adapter unless `args.lora_rank` is 0.
        args: The settings.
        subspace: An `EmotionSubspace` or its folder. By default, one is fitted to training groups.
        peft_config: An adapter to use in place of the default LoRA.
        train_dataset: QA rows, which are rewritten into tones, or tone variants.
        eval_dataset: Likewise, or a dict of them. By default, some training groups are held out.
        processing_class: The tokenizer. By default, the model's own.
        **stock: Further `Trainer` keywords, such as `optimizers` or `compute_metrics`.
    """

    loss_is_scaled_for_ga = True

    def __init__(
        self,
        model: str | Path | Model,
        args: EmotionRegularizedConfig | None = None,
        *,
        subspace: EmotionSubspace | str | Path | None = None,
        peft_config: PeftConfig | None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: Dataset | dict[str, Dataset] | None = None,
        processing_class: Tokenizer | None = None,
        callbacks: list[TrainerCallback] | None = None,
        **stock: Any,
    ) -> None:
        args = args or EmotionRegularizedConfig()
        if not isinstance(args, EmotionRegularizedConfig):
            raise InputError(
                "args must be an EmotionRegularizedConfig; it takes the same keywords."
            )
        if train_dataset is None:
            raise InputError("The trainer needs a train_dataset; load one with load_qa.")
        if given := [name for name in _REPLACED if stock.get(name) is not None]:
            raise InputError(f"This trainer makes its own batches and loss; leave out {given[0]}.")
        if eval_dataset is None and args.eval_strategy != "no":
            train_dataset, eval_dataset = hold_out(train_dataset, args)
        # Before the model loads: faults in the data show early, and a local rewriter has the GPU.
        variants = tone_variants(train_dataset, args)
        if isinstance(eval_dataset, dict):
            eval_dataset = {name: tone_variants(rows, args) for name, rows in eval_dataset.items()}
            if args.metric_for_best_model == "answer_loss":
                args.metric_for_best_model = f"{next(iter(eval_dataset))}_answer_loss"
        elif eval_dataset is not None:
            eval_dataset = tone_variants(eval_dataset, args)
        model, tokenizer = load_for_training(model, processing_class, peft_config, args)
        if args.n_gpu > 1:
            logger.warning("Training on one GPU; start with `accelerate launch` to use them all.")
            args._n_gpu = 1
        if args.device.type != "cpu" and model.device.type == "cpu" and not args.fsdp:
            model.to(args.device)

        self.subspace = checked_subspace(subspace, model, tokenizer, variants, args)
        self._encode = partial(
            encode_questions,
            prompt=QAPrompt(tokenizer, args.prompt),
            max_length=min(args.max_length or token_limit(model), token_limit(model)),
            tones=args.tones,
        )
        self.questions, self.row_counts = self._encode(variants)
        self._reader = with_adapter(model, peft_config, args)
        self._execution = Execution(self._reader, self.subspace, args)
        self._objective = Objective(
            self.subspace.basis.to(args.device),
            self.subspace.mean.to(args.device),
            pair_weight=args.pair_weight if args.arm == "regularized" else 0.0,
            alpha=args.alpha,
            beta=args.beta,
        )
        self._unlogged = torch.zeros(len(SUMS), device=args.device)
        self._held_out: dict[int, tuple[Dataset, list[Question]]] = {}
        super().__init__(
            self._reader,
            args,
            train_dataset=train_dataset,
            eval_dataset=eval_dataset,
            processing_class=tokenizer,
            callbacks=_with_early_stopping(callbacks or [], args),
            **stock,
        )

    def train(self, *args: Any, **options: Any) -> Any:
        with self._execution.graphing(self.questions, self.accelerator):
            return super().train(*args, **options)

    def get_train_dataloader(self) -> DataLoader[Any]:
        args = self.args
        draw_epoch = partial(
            self._draw, self.questions, max_questions=args.per_device_train_batch_size
        )
        epochs = args.num_train_epochs
        if args.max_steps > 0:
            batches_a_step = args.gradient_accumulation_steps * args.world_size
            epochs = args.max_steps / math.ceil(len(draw_epoch(0)) / batches_a_step)
        sampler = PairSampler(
            draw_epoch,
            # The state survives a resume, and needs no set_epoch to reach through wrappers.
            lambda: int(self.state.epoch or 0),
            epochs=max(1, math.ceil(epochs)),
            rank=args.process_index,
            world_size=args.world_size,
        )
        return self._loader(self.questions, sampler, plain=args.arm == "plain")

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        """Every arm is evaluated on the same pairs, so that their figures compare."""
        if eval_dataset is None or isinstance(eval_dataset, str):
            own: Any = self.eval_dataset
            eval_dataset = own[eval_dataset] if eval_dataset else own
        if eval_dataset is None:
            raise InputError("There is nothing to evaluate on; pass an eval_dataset.")
        questions = self._held_out_questions(eval_dataset)
        # Two questions at least, so that long passages also have an unrelated one beside them.
        batches = self._draw(
            questions, 0, max_questions=self.args.per_device_eval_batch_size, min_questions=2
        )
        own_share = share_of_rank(batches, self.args.process_index, self.args.world_size)
        return self._loader(questions, own_share, plain=False)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader[Any]:
        return self.get_eval_dataloader(test_dataset)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Tensor]:
        """An update's batches, and its answer tokens and pairs over all processes."""
        samples = [batch for _, batch in zip(range(num_batches), epoch_iterator, strict=False)]
        return samples, self.accelerator.reduce(_counts(samples, device), "sum")

    def training_step(self, model: Model, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        # Around the backward pass too, which runs checkpointed blocks again.
        with self._execution.running(inputs["batch"]):
            return super().training_step(model, inputs, num_items_in_batch)

    def compute_loss(
        self,
        model: Model,
        inputs: Any,
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        terms = self._terms(model, inputs["batch"])
        self._unlogged += terms.sums
        if num_items_in_batch is None:
            tokens, pairs = _counts([inputs], self.args.device).clamp(min=1)
        else:
            # DDP averages gradients over processes, but these counts already cover them all.
            tokens, pairs = num_items_in_batch.clamp(min=1) / self.args.world_size
        loss = terms.answer_loss / tokens + self._objective.pair_weight * terms.pair_loss / pairs
        return (loss, terms) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= figures(self.accelerator.reduce(self._unlogged, "sum"))
            self._unlogged.zero_()
        super().log(logs, start_time)

    def evaluation_loop(
        self,
        dataloader: DataLoader[Any],
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        """Predictions are each example's likeliest answer tokens, given the gold ones before."""
        sums = torch.zeros_like(self._unlogged)
        guesses: list[tuple[list[int], list[int]]] = []
        self.callback_handler.eval_dataloader = dataloader
        if to_evaluation := getattr(self.optimizer, "eval", None):
            to_evaluation()  # a schedule-free optimiser swaps its averaged weights in
        with evaluating(self._reader):
            for inputs in dataloader:
                batch = inputs["batch"]
                terms = self._terms(self.model_wrapped, batch)
                sums += terms.sums
                predicted = iter(terms.predictions.tolist())
                guesses += [([next(predicted) for _ in gold], gold) for gold in batch.replies]
                self.control = self.callback_handler.on_prediction_step(
                    self.args, self.state, self.control
                )
        metrics = figures(self.accelerator.reduce(sums, "sum"))
        pair_term = self._objective.pair_weight * metrics.get("pair_loss", 0.0)
        metrics["loss"] = metrics["answer_loss"] + pair_term
        predictions, labels = (
            pad_sequence(list(map(torch.tensor, side)), True, -100).numpy()
            for side in zip(*gather_object(guesses), strict=True)
        )
        if self.compute_metrics is not None:
            # As plain numbers, since a checkpoint stores them as JSON.
            own = self.compute_metrics(EvalPrediction(predictions, labels))
            metrics |= denumpify_detensorize(own)
        prefix = f"{metric_key_prefix}_"
        named = {prefix + name.removeprefix(prefix): value for name, value in metrics.items()}
        return EvalLoopOutput(predictions, labels, named, len(labels))

    def set_initial_training_values(self, args: Any, dataloader: DataLoader[Any]) -> Any:
        """The stock values, with throughput counted in questions that batches really hold."""
        epochs, updates, questions, _, *rest, steps = super().set_initial_training_values(
            args, dataloader
        )
        return epochs, updates, questions, round(questions * steps / updates), *rest, steps

    def floating_point_ops(self, inputs: Any) -> int:
        """The stock estimate, without its walk over the model at every step."""
        return int(self._operations_a_token * inputs["input_ids"].numel())

    @cached_property
    def _operations_a_token(self) -> int:
        return super().floating_point_ops({"input_ids": torch.zeros(1)})

    def _prepare_inputs(self, inputs: Any) -> Any:
        """A batch moves its own tensors, and does not wait for the GPU to do so."""
        return inputs

    def _terms(self, model: Model, batch: PairBatch) -> Terms:
        return self._objective.terms(batch, *self._execution.read(model, batch))

    def _held_out_questions(self, dataset: Dataset) -> list[Question]:
        if id(dataset) not in self._held_out:
            questions, _ = self._encode(tone_variants(dataset, self.args))
            self._held_out[id(dataset)] = dataset, questions  # kept, so that its id is not reused
        return self._held_out[id(dataset)][1]

    def _draw(self, questions: Sequence[Question], epoch: int, **sizes: int) -> list[list[Draw]]:
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return draw_batches(
            questions,
            seed=seed,
            epoch=epoch,
            max_tokens=self.args.max_batch_tokens,
            short_limit=short_rope_limit(self._reader),
            **sizes,
        )

    def _loader(self, questions: list[Question], batches: Any, *, plain: bool) -> DataLoader[Any]:
        args = self.args
        packing = self._execution.as_tree, self._execution.is_fixed
        return DataLoader(
            _Draws(len(questions)),
            batch_sampler=batches,
            collate_fn=PairCollator(questions, plain, args.alignment, args.min_coverage, *packing),
            num_workers=args.dataloader_num_workers,
            # Its own, or starting the loader would move the dropout stream and break exact resume.
            generator=torch.Generator(),
        )


class _Draws(torch.utils.data.Dataset[Draw]):
    """Hands each draw on to the collator, which holds the questions."""

    def __init__(self, questions: int) -> None:
        self.questions = questions

    def __len__(self) -> int:
        return self.questions

    def __getitem__(self, draw: Draw) -> Draw:
        return draw


def _counts(samples: list[Any], device: torch.device) -> Tensor:
    batches = [sample["batch"] for sample in samples]
    tokens = sum(len(batch.predictors) for batch in batches)
    return on_device([tokens, sum(len(batch.alignments) for batch in batches)], device)


def _with_early_stopping(
    callbacks: list[TrainerCallback], args: EmotionRegularizedConfig
) -> list[TrainerCallback]:
    given = any(isinstance(callback, EarlyStoppingCallback) for callback in callbacks)
    if given or not args.early_stopping_patience or not args.load_best_model_at_end:
        return callbacks
    return [*callbacks, EarlyStoppingCallback(args.early_stopping_patience)]
