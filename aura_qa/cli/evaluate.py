from pathlib import Path

from aura_qa.cli.inputs import load_rows, open_reader, reader_settings
from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.runs import RunFolder
from aura_qa.models.llm import LLMPool


def command(
    data: str,
    *,
    model: str,
    prompt: Path | None = None,
    max_new_tokens: int = 16,
    source: SourceFlags = SourceFlags(),
    llm: LLMFlags = LLMFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Score a model's answers, overall and per emotion or tone.

    Args:
        data: A file, folder, Hub id or known set. Its test split is used.
        model: A Hub id, a model or adapter folder, openai:NAME or python:MODULE:FUNCTION.
        prompt: A text file with {context} and {question}, to replace the default prompt.
        max_new_tokens: The longest answer, in tokens.
    """
    rows, settings = load_rows(data, source, run, "test")
    pool = LLMPool(llm)
    reader = open_reader(model, pool)
    settings |= reader_settings(reader, prompt)
    settings |= {"max_new_tokens": max_new_tokens, "reasoning_tokens": llm.reasoning_tokens}
    if llm.dry_run:
        from aura_qa.reading.evaluation import answer_rows

        if not callable(reader):
            answer_rows(reader, rows, prompt=settings["prompt"], max_new_tokens=max_new_tokens)
        print(pool.summary())
        return
    with RunFolder.open(run.out, "evaluate", settings) as folder:
        if not folder.is_finished:
            from aura_qa.reading.evaluation import evaluate_qa
            from aura_qa.reading.report import evaluation_report

            result = evaluate_qa(
                reader,
                rows,
                prompt=settings["prompt"],
                max_new_tokens=max_new_tokens,
                reasoning_tokens=llm.reasoning_tokens,
                seed=run.seed,
                journal=folder.journal,
            )
            report = pool.noted_in(evaluation_report(result, model))
            folder.finish(result.metrics | {"usage": pool.usage()}, result.rows, report)
    print(folder.summary())
