import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from datasets import concatenate_datasets

from aura_qa.cli.inputs import load_rows, open_reader, reader_settings
from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.errors import InputError
from aura_qa.core.files import read_json
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.runs import RunFolder
from aura_qa.models.llm import LLMPool
from aura_qa.tones.framing import FRAMING


def command(
    data: str,
    *,
    model: str,
    compare: str | None = None,
    rewriter: str = FRAMING,
    tones: Annotated[tuple[str, ...], MANY] = EMOTIONS,
    score: Literal["exact_match", "f1", "contains"] = "exact_match",
    tolerance: float = 0.05,
    fail_under: float | None = None,
    prompt: Path | None = None,
    max_new_tokens: int = 16,
    source: SourceFlags = SourceFlags(),
    llm: LLMFlags = LLMFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Ask the same questions under every tone, and say whether tone hurts the reader.

    Args:
        data: A file, folder, Hub id or known set: QA rows, or tone variants.
        model: A Hub id, a model or adapter folder, openai:NAME or python:MODULE:FUNCTION.
        compare: A second reader, to set beside the first.
        rewriter: framing, or an LLM: a Hub id, a model folder or openai:NAME.
        tones: The tones to test, beside neutral. An LLM takes any, such as rude or formal.
        score: What the verdict rests on. Choose f1 or contains if the reader answers in sentences.
        tolerance: The largest loss, from 0 to 1, that still counts as steady.
        fail_under: Exit with code 1 if the first reader's score in any tone is below this.
        prompt: A text file with {context} and {question}, to replace the default prompt.
        max_new_tokens: The longest answer, in tokens.
    """
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under cannot be {fail_under}; give a score from 0 to 1.")
    rows, settings = load_rows(data, source, run, "test")
    from aura_qa.reading.evaluation import answer_rows
    from aura_qa.studies import stress
    from aura_qa.studies.stress_report import stress_report
    from aura_qa.studies.tone_effects import by_tone, compare_effects

    stress.check_settings(score, tolerance)
    pool = LLMPool(llm)
    readers = {name: open_reader(name, pool) for name in filter(None, (model, compare))}
    writer = rewriter if rewriter == FRAMING else pool.open(rewriter)
    first_settings, *others = (reader_settings(reader, prompt) for reader in readers.values())
    settings |= first_settings | {"compare": others}
    reading: dict[str, Any] = {
        "max_new_tokens": max_new_tokens,
        "reasoning_tokens": llm.reasoning_tokens,
    }
    settings |= reading | {"rewriter": getattr(writer, "identity", writer), "tones": tones}
    reading["prompt"] = settings["prompt"]
    if llm.dry_run:
        variants = stress.stress_rows(rows, writer, tones, run.seed)
        for reader in (one for one in readers.values() if not callable(one)):
            answer_rows(reader, variants, **reading)
        print(pool.summary())
        if rewriter != FRAMING:
            print("Each question is also read once for each rewrite that is yet to be written.")
        return
    settings |= {"score": score, "tolerance": tolerance}
    with RunFolder.open(run.out, "stress", settings) as folder:
        if not folder.is_finished:
            variants = stress.stress_rows(rows, writer, tones, run.seed)
            options: dict[str, Any] = reading | {
                "score": score,
                "tolerance": tolerance,
                "seed": run.seed,
            }
            results = {
                name: stress.stress_test(
                    reader, variants, journal=folder.journal / str(at), **options
                )
                for at, (name, reader) in enumerate(readers.items())
            }
            first, *second = results.values()
            scored = [by_tone(one.rows.to_list(), score) for one in results.values()]
            gaps = compare_effects(scored[0], scored[1], score) if second else None
            compared = second and second[0].metrics | {"minus_first": gaps}
            origin = (
                "your own variants" if stress.has_variants(rows) else f"the {rewriter} rewriter"
            )
            folder.finish(
                first.metrics | {"compared": compared or None, "usage": pool.usage()},
                concatenate_datasets(
                    [
                        x.rows.add_column("reader", [name] * len(x.rows))
                        for name, x in results.items()
                    ]
                ),
                pool.noted_in(stress_report(results, origin, gaps)),
            )
    print(folder.summary())
    found = read_json(folder.path / "results.json")
    if fail_under is not None and (found["lowest_score"] < fail_under or found["thin_tones"]):
        lowest = f"the lowest tone scores {found['lowest_score']:.3f}, under {fail_under}"
        cause = f"{', '.join(found['thin_tones'])} went unscored" if found["thin_tones"] else lowest
        print(f"Failed: {cause}.", file=sys.stderr)
        raise SystemExit(1)
