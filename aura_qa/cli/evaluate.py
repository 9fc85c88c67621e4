from pathlib import Path

from aura_qa.cli.inputs import load_rows, reader_settings
from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.runs import RunFolder


def command(
    data: str,
    *,
    model: str,
    prompt: Path | None = None,
    max_new_tokens: int = 16,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Score a model's answers, overall and per emotion or tone.

    Args:
        data: A file, folder, Hub id or known set. Its test split is used.
        model: A Hub id, or the folder of a model or adapter.
        prompt: A text file with {context} and {question}, to replace the default prompt.
        max_new_tokens: The longest answer, in tokens.
    """
    rows, settings = load_rows(data, source, run, "test")
    settings |= reader_settings(model, prompt) | {"max_new_tokens": max_new_tokens}
    folder = RunFolder.open(run.out, "evaluate", settings)
    if not folder.is_finished:
        from aura_qa.reading.evaluation import evaluate_qa
        from aura_qa.reading.report import evaluation_report

        result = evaluate_qa(
            model,
            rows,
            prompt=settings["prompt"],
            max_new_tokens=max_new_tokens,
            seed=run.seed,
            journal=folder.journal,
        )
        folder.finish(result.metrics, result.rows, evaluation_report(result, model))
    print(folder.summary())
