from pathlib import Path
from typing import Annotated

from aura_qa.core.command_line import MANY, RunFlags
from aura_qa.core.errors import InputError
from aura_qa.core.runs import RunFolder, finished_results, read_parquet
from aura_qa.core.survey_answers import header_score
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.qa import describe_counts
from aura_qa.data.tables import read_tables
from goemotions_audit.builder import config_file
from goemotions_audit.config_names import llm_slug
from goemotions_audit.survey_export import export_report, survey_items, write_survey


def export(
    build: Path,
    *,
    llm: str | None = None,
    emotions: Annotated[tuple[str, ...], MANY] = (),
    sheet_size: int = 20,
    run: RunFlags = RunFlags(),
) -> None:
    """Write between-subject sheets of CA and CAM, and Mechanical Turk batches with their form.

    Args:
        build: The folder that `goemotions-audit build` wrote.
        llm: Whose context to rate, if the build has several LLMs.
        emotions: The labels to survey. By default the paper's nine, or all of another label set.
        sheet_size: The items on a sheet.
    """
    slugs = list(finished_results(build, "build", "goemotions-audit build")["llms"])
    slug = llm_slug(llm) if llm else slugs[0] if len(slugs) == 1 else None
    if slug not in slugs:
        raise InputError(f"{build} has context by {', '.join(slugs)}; choose one with --llm.")
    cam = read_parquet(build / config_file(f"{slug}-cam"))
    items, unused = survey_items(
        cam, emotions=emotions, sheet_size=sheet_size, limit=run.limit, seed=run.seed
    )
    settings = {
        "build": build,
        "llm": slug,
        "items_digest": content_digest(items),
        "seed": run.seed,
    }
    with RunFolder.open(run.out, "survey-export", settings) as folder:
        if not folder.is_finished:
            write_survey(folder.path, items)
            report = export_report(items, describe_counts(unused), folder.path)
            folder.finish({"items": len(items), "unused": unused}, items, report)
    print(folder.summary())


def score(survey: Path, answers: list[Path], /, *, run: RunFlags = RunFlags()) -> None:
    """Compare the ratings of CA and CAM by emotion, with Kruskal-Wallis and Dunn's test.

    Args:
        survey: The folder that `goemotions-audit survey export` wrote.
        answers: Filled-in sheets, Mechanical Turk result files, or folders of them.
    """
    from goemotions_audit.survey_score import read_ratings, score_report, survey_statistics

    finished_results(survey, "survey-export", "goemotions-audit survey export")
    files = read_tables(answers, header_score)
    ratings, left_out = read_ratings(read_parquet(survey / "rows.parquet"), files)
    ratings = sample_groups(ratings, run.limit, run.seed)
    settings = {"survey": survey, "ratings_digest": content_digest(ratings), "left_out": left_out}
    with RunFolder.open(run.out, "survey-score", settings | {"seed": run.seed}) as folder:
        if not folder.is_finished:
            results = survey_statistics(ratings.to_list(), run.seed) | {"left_out": left_out}
            folder.finish(results, ratings, score_report(results))
    print(folder.summary())


command = {"export": export, "score": score}
