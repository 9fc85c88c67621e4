from dataclasses import replace
from pathlib import Path

from aura_qa.core.command_line import RunFlags


def command(
    recipe: str,
    *,
    job: int = 0,
    jobs: int = 1,
    data_dir: Path | None = None,
    run: RunFlags = RunFlags(),
) -> None:
    """Train a grid of models, training sets, arms and seeds, and compare the arms.

    --limit caps each training set, and --seed is added to the recipe's seeds.

    Args:
        recipe: A YAML file, or a bundled recipe: small or paper.
        job: Which of the jobs this is, from 0.
        jobs: How many jobs share the runs, and the --out folder.
        data_dir: A folder with the published files of named sets (or set AURA_QA_DATA_DIR).
    """
    from aura_qa.studies.study import run_study
    from aura_qa.studies.study_plan import StudyRecipe

    loaded = StudyRecipe.load(recipe)
    seeds = [seed + run.seed for seed in loaded.seeds]
    loaded = replace(loaded, seeds=seeds, train_limit=run.limit or loaded.train_limit)
    folder = run_study(loaded, out=run.out, data_dir=data_dir, job=job, jobs=jobs)
    waiting = (
        f"This job's runs are done. The last job to finish writes the report in {folder.path}."
    )
    print(folder.summary() if folder.is_finished else waiting)
