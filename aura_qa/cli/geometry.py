from pathlib import Path
from typing import Any, Literal

from aura_qa.cli.inputs import load_rows, reader_settings
from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.runs import RunFolder


def command(
    data: str,
    *,
    model: str,
    score: Literal["auto", "exact_match", "f1", "contains"] = "auto",
    variants: int = 100,
    answer_span: Literal["passage", "appended"] = "passage",
    drop_first_token: bool = False,
    per_layer: bool = False,
    per_head: bool = False,
    kernel: bool = False,
    prompt: Path | None = None,
    max_new_tokens: int = 16,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Measure a model's attention, and test whether it predicts correctness and emotion.

    Args:
        data: A file, folder, Hub id or known set. Its test split is used.
        model: A Hub id, or the folder of a model or adapter.
        score: What counts as a right answer. auto is exact_match or, at its floor, contains.
        variants: How many of the passages without an emotion are framed in every tone.
        answer_span: Whether the focus features look at the gold answer in the passage, or at
            the gold answer appended as the reply.
        drop_first_token: Leave out the first token, the usual attention sink, and renormalise.
        per_layer: Also save each layer's values.
        per_head: Also save each head's values.
        kernel: Reduce attention with the Triton kernel, on a GPU.
        prompt: A text file with {context} and {question}, to replace the default prompt.
        max_new_tokens: The longest answer, in tokens.
    """
    rows, settings = load_rows(data, source, run, "test")
    options: dict[str, Any] = {
        "score": score,
        "variants": variants,
        "answer_span": answer_span,
        "drop_first_token": drop_first_token,
        "per_layer": per_layer,
        "per_head": per_head,
        "max_new_tokens": max_new_tokens,
    }
    settings |= reader_settings(model, prompt) | options
    with RunFolder.open(run.out, "geometry", settings) as folder:
        if not folder.is_finished:
            from aura_qa.geometry.report import geometry_report
            from aura_qa.geometry.study import study_geometry

            result = study_geometry(
                model,
                rows,
                prompt=settings["prompt"],
                seed=run.seed,
                journal=folder.journal,
                kernel=kernel,
                **options,
            )
            folder.finish(result.metrics, result.rows, geometry_report(result.metrics, model))
    print(folder.summary())
