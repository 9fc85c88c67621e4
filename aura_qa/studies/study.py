"""`run_study`: a grid of models, training sets, arms and seeds, scored on several test sets."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from datasets import Dataset
from filelock import FileLock
from tqdm.auto import tqdm

from aura_qa.core.errors import InputError
from aura_qa.core.runs import RunFolder
from aura_qa.models.loading import model_revision
from aura_qa.studies.pair_ablation import pair_results
from aura_qa.studies.study_data import load_study_data
from aura_qa.studies.study_plan import StudyRecipe
from aura_qa.studies.study_report import study_report
from aura_qa.studies.study_results import study_results
from aura_qa.studies.study_runs import Study
from aura_qa.studies.training import training_config


def run_study(
    recipe: str | Path | Mapping[str, Any] | StudyRecipe,
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    job: int = 0,
    jobs: int = 1,
) -> RunFolder:
    """Do every `jobs`-th run, starting at `job`, or continue with them.

    Whichever job finishes last writes the results; until then the folder's `is_finished` is false.
    """
    if not 0 <= job < jobs:
        raise InputError(f"The job cannot be {job} of {jobs}; number the jobs from 0.")
    recipe = recipe if isinstance(recipe, StudyRecipe) else StudyRecipe.load(recipe)
    args = training_config(recipe.training)
    if args.world_size > 1:
        raise InputError("A study trains on one device a job; spread it with --job and --jobs.")
    data = load_study_data(recipe, args, data_dir)
    revisions = list(map(model_revision, recipe.models))
    settings = asdict(recipe) | {"model_revisions": revisions, "data_digest": data.digest()}
    folder = RunFolder.open(out, "study", settings)
    study = Study(folder.path, recipe, data)
    for run in tqdm(recipe.runs()[job::jobs], "Runs", unit="run", leave=False):
        study.complete(run)
    with FileLock(folder.path / ".locks" / "results.lock"):
        if not folder.is_finished and not study.unfinished():
            blocks, pairs = study_results(study), pair_results(study)
            rows = [
                {"model": block["model"], "train": block["train"], "arm": arm, "test": test, **cell}
                for block in blocks
                for arm, cells in block["arms"].items()
                for test, cell in cells.items()
            ]
            results = {"blocks": blocks, "pairs": pairs}
            folder.finish(results, Dataset.from_list(rows), study_report(blocks, pairs))
    return folder
