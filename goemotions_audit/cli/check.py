from pathlib import Path

from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.runs import RunFolder
from aura_qa.models.llm import LLMPool
from goemotions_audit.check_report import check_report, check_results, review_queue, write_queue
from goemotions_audit.checking import check_labels
from goemotions_audit.cli.inputs import load_rows
from goemotions_audit.judging import choose_judge
from goemotions_audit.rows import usable_indices


def command(
    data: str,
    *,
    judge: str | None = None,
    suggestions: int = 50,
    prompts: Path | None = None,
    source: SourceFlags = SourceFlags(),
    calls: LLMFlags = LLMFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Rank rows by how poorly the text supports its labels, as a queue to review.

    Args:
        data: A file, folder, Hub id or known set. Its training split is used.
        judge: A chat or NLI model, or out-of-fold. By default out-of-fold, or NLI for few rows.
        suggestions: For how many of the worst rows a chat or NLI judge suggests a label.
        prompts: A YAML file that replaces the judge's prompts.
    """
    dataset, settings = load_rows(data, source, run)
    rows, pool = dataset.to_list(), LLMPool(calls)
    usable = [rows[index] for index in usable_indices(rows)]
    chosen = choose_judge(judge, usable, pool=pool, prompts=prompts, seed=run.seed)
    if calls.dry_run:
        if pool.usage():
            check_labels(dataset, chosen, suggestions=suggestions)
        print(pool.summary())
        return
    settings |= {"judge": chosen.identity, "suggestions": suggestions}
    with RunFolder.open(run.out, "check", settings) as folder:
        if not folder.is_finished:
            checked = check_labels(dataset, chosen, suggestions=suggestions, journal=folder.journal)
            rows = checked.to_list()
            results, queue = check_results(rows) | {"usage": pool.usage()}, review_queue(rows)
            write_queue(folder.path, queue)
            folder.finish(results, checked, check_report(results, queue, folder.path))
            if pool.usage():
                print(pool.summary(), end="\n\n")
    print(folder.summary())
