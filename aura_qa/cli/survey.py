from pathlib import Path

from aura_qa.building.outputs import CANDIDATES_FILE, PASSAGES_FILE
from aura_qa.building.survey_export import export_report, survey_items, write_survey
from aura_qa.building.survey_score import rated_items, score_report, survey_statistics
from aura_qa.core.command_line import RunFlags
from aura_qa.core.errors import InputError
from aura_qa.core.runs import ROWS_FILE, RunFolder, finished_results, read_parquet
from aura_qa.core.survey_answers import header_score
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.tables import read_tables


def export(
    build: Path, *, each: int = 75, sheet_size: int = 25, run: RunFlags = RunFlags()
) -> None:
    """Write the forms for checking emotions and questions, as sheets and for Mechanical Turk.

    Args:
        build: The folder that `aura-qa build` wrote.
        each: How many accepted items, and how many rejected ones, per emotion and form.
        sheet_size: The most items on a sheet.
    """
    if sheet_size < 1:
        raise InputError(f"--sheet-size cannot be {sheet_size}; give 1 or more.")
    finished_results(build, "aura-qa-build", "aura-qa build")
    records = (read_parquet(build / name) for name in (PASSAGES_FILE, CANDIDATES_FILE))
    items = sample_groups(survey_items(*records, each=each, seed=run.seed), run.limit, run.seed)
    settings = {"build": build, "items_digest": content_digest(items), "sheet_size": sheet_size}
    with RunFolder.open(run.out, "validation-export", settings) as folder:
        if not folder.is_finished:
            write_survey(folder.path, items, sheet_size)
            folder.finish({"items": len(items)}, items, export_report(items, folder.path))
    print(folder.summary())


def score(survey: Path, answers: list[Path], /, *, run: RunFlags = RunFlags()) -> None:
    """Measure how well the raters agree with the models and with each other.

    Args:
        survey: The folder that `aura-qa survey export` wrote.
        answers: Filled-in sheets, Mechanical Turk result files, or folders of them.
    """
    finished_results(survey, "validation-export", "aura-qa survey export")
    rows, left_out = rated_items(
        read_parquet(survey / ROWS_FILE), read_tables(answers, header_score)
    )
    rows = sample_groups(rows, run.limit, run.seed)
    settings = {"survey": survey, "ratings_digest": content_digest(rows), "left_out": left_out}
    with RunFolder.open(run.out, "validation-score", settings) as folder:
        if not folder.is_finished:
            results = survey_statistics(rows.to_list()) | {"left_out": left_out}
            folder.finish(results, rows, score_report(results))
    print(folder.summary())


command = {"export": export, "score": score}
