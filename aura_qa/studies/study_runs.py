"""Carrying out a study's runs. Any number of jobs may share its folder."""

import gc
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from datasets import concatenate_datasets
from filelock import FileLock

from aura_qa.core.files import read_json, write_json
from aura_qa.core.hashing import digest
from aura_qa.core.report import Report, Table
from aura_qa.core.runs import RunFolder
from aura_qa.models.loading import load_model
from aura_qa.reading.evaluation import evaluate_qa
from aura_qa.reading.report import INTERVAL_NOTE, SCORE_TITLES, score_cells
from aura_qa.studies.study_data import StudyData
from aura_qa.studies.study_plan import CONTROLS, REGULARIZED, Run, StudyRecipe
from aura_qa.studies.training import train_reader, training_config
from aura_qa.studies.training_report import loss_curves
from aura_qa.trainers.preparation import checked_subspace, tone_variants
from aura_qa.trainers.subspace import CONFIG_FILE, EmotionSubspace

STRESS = "stress test"
_KEPT = ("id", "group", "emotion", "tone", "prediction", "exact_match", "f1", "contains")


@dataclass(frozen=True)
class Study:
    path: Path
    recipe: StudyRecipe
    data: StudyData

    def folder(self, run: Run) -> RunFolder:
        return RunFolder(self.path / "runs" / run.name, {})

    def trained(self, run: Run) -> RunFolder:
        """Train the run, or wait for the job that is at it."""
        weight = run.pair_weight
        if weight is None and run.arm not in ("plain", "augmented"):
            weight = self.chosen_trial(run.model, run.train).pair_weight
        subspace = control_subspace(self.subspace(run.model, run.train), run.arm, run.seed)
        options = {"arm": REGULARIZED if run.arm in CONTROLS else run.arm, "seed": run.seed}
        options |= {"pair_weight": weight or 0, **({"tones": list(run.pair)} if run.pair else {})}
        with self._lock(run.name):
            folder = RunFolder.open(self.folder(run).path, "study-run", asdict(run) | options)
            if not (record := folder.path / "training.json").exists():
                args = training_config({**self.recipe.training, **options})
                rows, validation = self.data.train[run.train], self.data.validation[run.train]
                write_json(
                    record, train_reader(run.model, rows, args, subspace, folder, validation)
                )
                gc.collect()
        return folder

    def complete(self, run: Run) -> None:
        """A trial that was not chosen is never tested."""
        folder = self.trained(run)
        if run in self.tested([run]):
            with self._lock(run.name):
                if not folder.is_finished:
                    self._score(run, folder)

    def tested(self, runs: list[Run]) -> list[Run]:
        return [
            x for x in runs if x.pair_weight is None or x == self.chosen_trial(x.model, x.train)
        ]

    def unfinished(self) -> list[Run]:
        runs = self.recipe.runs()
        untrained = [x for x in runs if not (self.folder(x).path / "training.json").exists()]
        return untrained or [x for x in self.tested(runs) if not self.folder(x).is_finished]

    def chosen_trial(self, model: str, train: str) -> Run:
        """The one with the lowest answer loss on the tones of the validation groups."""
        return min(
            self.recipe.trials(model, train), key=lambda x: self.validation(x)["answer_loss"]
        )

    def validation(self, run: Run) -> dict[str, float]:
        """The figures at the step that was kept."""
        if not (record := self.folder(run).path / "training.json").exists():
            self.trained(run)
        training = read_json(record)
        logs = [log for log in training["history"] if "eval_answer_loss" in log]
        kept = min(logs, key=lambda log: abs(log["step"] - training["kept_step"]))
        return {name: kept.get(f"eval_{name}") for name in ("answer_loss", "pair_ratio")}

    def subspace(self, model: str, train: str) -> EmotionSubspace:
        """One for all runs of a model on a training set."""
        corpus = self.recipe.subspace_data
        path = self.path / "subspaces" / digest(model, corpus or train)
        with self._lock(path.name):
            if not (path / CONFIG_FILE).exists():
                args = training_config(self.recipe.training)
                rows = (
                    self.data.parallel[corpus]
                    if corpus
                    else tone_variants(self.data.train[train], args)
                )
                checked_subspace(None, *load_model(model), rows, args).save_pretrained(path)
        return EmotionSubspace.from_pretrained(path)

    def _lock(self, name: str) -> FileLock:
        return FileLock(self.path / ".locks" / f"{name}.lock")

    def _score(self, run: Run, folder: RunFolder) -> None:
        model, tokenizer = load_model(folder.path)
        sets = {**self.data.test, **({} if run.pair else {STRESS: self.data.stress[run.train]})}
        options: dict[str, Any] = {
            "tokenizer": tokenizer,
            "prompt": self.recipe.training.get("prompt"),
        }
        found = {
            name: evaluate_qa(model, rows, journal=folder.journal / digest(name), **options)
            for name, rows in sets.items()
        }
        parts = [
            x.rows.select_columns(
                [name for name in _KEPT if name in x.rows.column_names]
            ).add_column("test", [test] * len(x.rows))
            for test, x in found.items()
        ]
        cells = [(name, *score_cells(x.metrics)) for name, x in found.items() if name != STRESS]
        table = Table("Scores", ("Test set", *SCORE_TITLES.values()), cells, INTERVAL_NOTE)
        curves = loss_curves(read_json(folder.path / "training.json")["history"])
        results = {"scores": {name: x.metrics for name, x in found.items()}}
        report = Report(run.name, ["One run of a study."], [table, curves])
        folder.finish(results, concatenate_datasets(parts), report)


def control_subspace(subspace: EmotionSubspace, arm: str, seed: int) -> EmotionSubspace:
    """For a control: nothing removed before the comparison, or as many random directions."""
    if arm == "no_projection":
        return replace(subspace, basis=torch.zeros_like(subspace.basis), estimator=arm)
    if arm == "random_subspace":
        noise = torch.randn(subspace.basis.shape, generator=torch.Generator().manual_seed(seed))
        return replace(subspace, basis=torch.linalg.qr(noise).Q, estimator=arm)
    return subspace
