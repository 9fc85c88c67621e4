"""`build_dataset`: books in, AURA-QA out."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict

from aura_qa.building.books import read_books
from aura_qa.building.candidates import Candidate
from aura_qa.building.checkers import load_checker
from aura_qa.building.filling import fill_quotas, plan_calls
from aura_qa.building.outputs import (
    CANDIDATES_FILE,
    PASSAGES_FILE,
    candidate_rows,
    passage_rows,
    question_rows,
)
from aura_qa.building.panel import Panel
from aura_qa.building.prompts import PROMPTS
from aura_qa.building.quotas import SHARES, Quota, plan_quotas, split_books
from aura_qa.building.recipe import PAPER_QUESTIONS, BuildRecipe
from aura_qa.building.report import build_report, write_build_card
from aura_qa.building.scanning import Scan, scan_books
from aura_qa.building.statistics import emotion_statistics
from aura_qa.building.writers import Writer
from aura_qa.core.errors import InputError
from aura_qa.core.files import cache_folder
from aura_qa.core.names import public_name
from aura_qa.core.runs import RunFolder, read_parquet, write_parquet
from aura_qa.core.statistics import grouped_mean
from aura_qa.data.groups import column as text_cells
from aura_qa.hub_cards.builder import build_parquet
from aura_qa.hub_cards.publishing import Pushed, push
from aura_qa.labelling.default import open_classifier
from aura_qa.models.llm import LLMPool
from aura_qa.models.prompts import load_prompts
from aura_qa.reading.prompt import checked_template


class BuiltDataset(DatasetDict):  # type: ignore[misc]
    """The splits of a build. `folder` is its run folder, and None after a dry run."""

    folder: RunFolder | None = None

    def push_to_hub(self, repo_id: str, **options: Any) -> Pushed:
        """Push the folder's splits with their card. The options are those of `aura_qa.push`."""
        if self.folder is None:
            raise InputError("A dry run builds nothing to push; build without it first.")
        return push(self.folder.path, repo_id, **options)


def build_dataset(
    books: str | Path,
    recipe: BuildRecipe | None = None,
    *,
    out: str | Path | None = None,
    limit: int | None = None,
    seed: int = 0,
    pool: LLMPool | None = None,
    data_dir: str | Path | None = None,
    ray: str | None = None,
    **location: Any,
) -> BuiltDataset:
    """Build up to `limit` questions (the paper's 14,400 by default), or continue that build.

    `books` is a folder of text files, one file or a Hub dataset, whose `split`, `config`,
    `revision` and text `column` may be given. `data_dir` serves the default classifier.
    """
    recipe, pool = recipe or BuildRecipe(), pool or LLMPool()
    if (limit := PAPER_QUESTIONS if limit is None else limit) < 1:
        raise InputError(f"The limit cannot be {limit}; give 1 or more.")
    prompts = load_prompts(PROMPTS, recipe.prompts)
    checked_template(prompts["answer"])
    shelf = islice(read_books(books, **location), recipe.max_books)
    first = list(islice(shelf, 1))  # a wrong path is named before any model loads
    panel = Panel(recipe.judges(), pool, prompts)
    writers = [
        Writer(pool.open(large), pool.open(small), prompts, count=recipe.candidates, seed=seed)
        for large, small in recipe.families()
    ]
    cache = cache_folder(pool.flags.cache_dir)
    classifier = open_classifier(
        recipe.classifier, recipe.label_map, data_dir=data_dir, cache_dir=cache
    )
    every = (book for some in (first, shelf) for book in some)
    scan = scan_books(every, classifier, cache / "sentences", margin=recipe.margin, ray=ray)
    if not scan.passages:
        raise InputError(f"{books} gave no passage; add English prose, or lower --margin.")
    splits = split_books(scan.passages, seed)
    quotas = plan_quotas(scan.passages, splits, limit, [one.is_chat for one in writers], seed)
    checkers = [load_checker(name, pool, prompts["check"]) for name in recipe.checker_names()]
    built = BuiltDataset()
    if pool.flags.dry_run:
        plan_calls(quotas, panel, writers, checkers, recipe.candidates)
        return built
    shown = {
        "classifier": public_name(classifier.name),
        "panel": [public_name(judge.name) for judge in panel.judges],
        "writers": [one.name for one in writers],
        "small_models": [public_name(one.small.name) for one in writers],
        "checkers": [public_name(one.name) for one in checkers],
        **{
            name: getattr(recipe, name)
            for name in ("margin", "candidates", "questions_per_passage")
        },
        "limit": limit,
        "seed": seed,
    }
    settings = shown | {
        "books": books,
        "passages_digest": scan.digest(),
        "classifier_revision": classifier.identity,
        "judges": [judge.identity for judge in panel.judges],
        "llms": [llm.identity for one in writers for llm in (one.large, one.small)],
        "checker_revisions": [one.identity for one in checkers],
        # A checker that uses its prompt has that in its identity.
        "prompts": {name: text for name, text in prompts.items() if name != "check"},
    }
    with RunFolder.open(out, "aura-qa-build", settings) as built.folder:
        if not built.folder.is_finished:
            written = fill_quotas(quotas, panel, writers, checkers, recipe.questions_per_passage)
            rows = question_rows(quotas, scan, writers)
            write_parquet(built.folder.path / PASSAGES_FILE, passage_rows(panel))
            write_parquet(built.folder.path / CANDIDATES_FILE, candidate_rows(written))
            results = _results(rows, scan, quotas, panel, writers, written) | {
                "book_splits": splits
            }
            _finish(built.folder, rows, results, pool, shown, is_local_default=not recipe.writers)
    built.update(_by_split(read_parquet(built.folder.rows_path)))
    return built


def _results(
    rows: Dataset,
    scan: Scan,
    quotas: Sequence[Quota],
    panel: Panel,
    writers: Sequence[Writer],
    written: Sequence[Candidate],
) -> dict[str, Any]:
    scores, groups = [], []
    for number, writer in enumerate(writers):
        kept = [one for quota in quotas if quota.writer == number for one in quota.kept]
        for one, score in zip(kept, writer.closed_book(kept), strict=True):
            if score is not None:
                scores.append(score)
                groups.append(one.passage.book)
    return {
        "questions": len(rows),
        "splits": Counter(text_cells(rows, "split")),
        "books": scan.books,
        "counts": scan.counts,
        "sweep": scan.sweep,
        "candidates": Counter(one.status for one in written),
        "emotions": emotion_statistics(scan.passages, quotas, panel),
        "closed_book": grouped_mean(scores, groups) if scores else None,
    }


def _finish(
    folder: RunFolder,
    rows: Dataset,
    results: dict[str, Any],
    pool: LLMPool,
    settings: dict[str, Any],
    *,
    is_local_default: bool,
) -> None:
    files = {}
    for split, part in _by_split(rows).items():
        files[split] = f"data/{split}.parquet"
        build_parquet(folder.path / files[split], part)
    if files:
        name = public_name(folder.settings["books"])
        write_build_card(folder.path, files, results, settings, name, is_local_default)
    report = pool.noted_in(build_report(results, rows, settings["margin"]))
    folder.finish(results | {"usage": pool.usage()}, rows, report)


def _by_split(rows: Dataset) -> dict[str, Dataset]:
    names = text_cells(rows, "split")
    chosen = {split: [at for at, name in enumerate(names) if name == split] for split in SHARES}
    return {x: rows.select(some).remove_columns("split") for x, some in chosen.items() if some}
