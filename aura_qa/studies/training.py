"""A whole training run in a run folder: train, save, and score before and after."""

import gc
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import ProgressCallback
from transformers.integrations.integration_utils import get_available_reporting_integrations
from transformers.trainer_utils import sort_checkpoints

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import read_json, write_json
from aura_qa.core.runs import RunFolder
from aura_qa.core.statistics import paired_change
from aura_qa.data.groups import column, content_digest, sample_groups, split_groups
from aura_qa.metrics.answers import SCORES
from aura_qa.models.loading import load_tokenizer, model_revision
from aura_qa.reading.evaluation import evaluate_qa
from aura_qa.studies.training_report import training_report
from aura_qa.trainers.config import EmotionRegularizedConfig
from aura_qa.trainers.reader_card import write_reader_card
from aura_qa.trainers.subspace import EmotionSubspace
from aura_qa.trainers.trainer import EmotionRegularizedTrainer

_TEST_SHARE = 0.1


def run_training(
    model: str,
    train: Dataset,
    test: Dataset | None,
    options: Mapping[str, Any],
    *,
    data_name: str,
    out: str | Path | None = None,
    subspace: str | None = None,
    limit: int | None = None,
    test_limit: int | None = None,
) -> RunFolder | None:
    """Train with the config `options`, or continue that run. Only the first process gets it back.

    The folder itself is the adapter. Without `test`, a tenth of the groups is held out for it.
    """
    args = training_config(options)
    train, test, overlap = separate(train, test, limit, test_limit, args.seed)
    own = [f.name for f in fields(args) if f.name in EmotionRegularizedConfig.__annotations__]
    settings = {
        "data": data_name,
        "data_digest": [content_digest(train), content_digest(test)],
        "model": model,
        "model_revision": model_revision(model),
        "subspace": subspace and EmotionSubspace.from_pretrained(subspace).digest(),
        "processes": args.world_size,
        **options,
        **{name: getattr(args, name) for name in own},
    }
    with args.main_process_first(local=False, desc="opening the run"):
        folder = RunFolder.open(out, "train", settings)
    trained = folder.journal / "trained.json"
    if not folder.is_finished and not trained.exists():
        with folder:
            training = train_reader(model, train, args, subspace, folder)
        if args.process_index == 0:
            write_json(trained, training | {"rows_also_in_test": overlap})
    if args.process_index != 0:
        return None
    if not folder.is_finished:
        gc.collect()  # the trainer's model, before two more are loaded
        _score(model, test, args, folder, read_json(trained))
    return folder


def training_config(options: Mapping[str, Any]) -> EmotionRegularizedConfig:
    try:
        args = EmotionRegularizedConfig(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"{first_line(error)}.") from error
    if absent := set(args.report_to or ()) - set(get_available_reporting_integrations()):
        raise InputError(f"{min(absent)} is not installed, so nothing can be reported to it.")
    return args


def separate(
    train: Dataset, test: Dataset | None, limit: int | None, test_limit: int | None, seed: int
) -> tuple[Dataset, Dataset, int]:
    """Training and test rows with no passage in common, and how many rows that cost."""
    if test is None:
        train, test = split_groups(
            train, min(_TEST_SHARE * len(train), test_limit or len(train)), seed
        )
    seen = set(column(test, "context")) - {""}
    pairs = list(zip(column(train, "id"), column(train, "context"), strict=True))
    leaked = {id_ for id_, context in pairs if context in seen}
    kept = [row for row, (id_, _) in enumerate(pairs) if id_ not in leaked]
    if not kept:
        raise InputError("Every training passage is also a test passage; give separate splits.")
    return (
        sample_groups(train.select(kept), limit, seed),
        sample_groups(test, test_limit, seed),
        len(train) - len(kept),
    )


class _ProgressBar(ProgressCallback):
    """The stock bar, with the main figures beside it in place of a line per log."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if self.training_bar is not None and "loss" in logs:
            shown = [name for name in ("answer_loss", "pair_loss") if name in logs]
            self.training_bar.set_postfix({name: logs[name] for name in shown})


def train_reader(
    model: str,
    train: Dataset,
    args: EmotionRegularizedConfig,
    subspace: str | EmotionSubspace | None,
    folder: RunFolder,
    validation: Dataset | None = None,
) -> dict[str, Any]:
    """Train into `folder`, from its last checkpoint if it has one. Returns how it went."""
    args.output_dir = str(folder.path / "checkpoints")
    checkpoint = _last_unfinished_checkpoint(args.output_dir)
    args.eval_on_start = checkpoint is None and args.eval_strategy != "no"
    saved = folder.path / "subspace"
    trainer = EmotionRegularizedTrainer(
        model,
        args,
        train_dataset=train,
        eval_dataset=validation,
        subspace=saved if checkpoint else subspace,
    )
    if args.process_index == 0:
        trainer.subspace.save_pretrained(saved)
    if trainer.pop_callback(ProgressCallback):
        trainer.add_callback(_ProgressBar)
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.save_model(str(folder.path))
    trainer.accelerator.wait_for_everyone()
    state = trainer.state
    return {
        "arm": args.arm,
        "questions": len(trainer.questions),
        "row_counts": trainer.row_counts,
        "steps": state.global_step,
        "planned_steps": state.max_steps,
        "kept_step": (args.load_best_model_at_end and state.best_global_step) or state.global_step,
        "history": state.log_history,
    }


def _last_unfinished_checkpoint(folder: str) -> str | None:
    """A kill can cut a checkpoint short, and the Trainer would step past one that ended its run."""
    for checkpoint in reversed(sort_checkpoints(folder)):
        try:
            state = read_json(Path(checkpoint) / "trainer_state.json")  # written last
        except FileNotFoundError, ValueError:
            continue
        if not state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]:
            return checkpoint
    return None


def _score(
    model: str,
    test: Dataset,
    args: EmotionRegularizedConfig,
    folder: RunFolder,
    training: dict[str, Any],
) -> None:
    before, after = (
        evaluate_qa(reader, test, prompt=args.prompt, seed=args.seed, journal=folder.journal / name)
        for name, reader in (("before", model), ("after", str(folder.path)))
    )
    rows = after.rows
    for name in ("prediction", *SCORES):
        rows = rows.add_column(f"{name}_before", before.rows.to_dict()[name])
    scored = [row for row in rows.to_list() if None not in (row["f1"], row["f1_before"])]
    change = {
        name: paired_change(
            [row[name] - row[f"{name}_before"] for row in scored],
            [row["group"] for row in scored],
        )
        for name in SCORES
    }
    results = {"before": before.metrics, "after": after.metrics, "change": change, **training}
    report = training_report(model, results, rows)
    write_reader_card(
        folder.path,
        model,
        load_tokenizer(model),
        args,
        steps=training["kept_step"],
        sources=[folder.settings["data"]],
        scores={name: after.metrics[name] for name in SCORES},
        **report.for_card(),
    )
    folder.finish(results, rows, report)
