from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from aura_qa.cli.inputs import load_rows
from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.runs import RunFolder
from aura_qa.models.llm import LLMPool
from aura_qa.models.prompts import load_prompts
from aura_qa.tones.framing import FRAMING
from aura_qa.tones.report import variant_statistics, variants_report
from aura_qa.tones.rewriting import rewrite_with_drops


def command(
    data: str,
    *,
    rewriter: str = FRAMING,
    tones: Annotated[tuple[str, ...], MANY] = EMOTIONS,
    phrases: Literal["train", "test"] = "train",
    prompts: Path | None = None,
    source: SourceFlags = SourceFlags(),
    llm: LLMFlags = LLMFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Write each passage again in each tone, as a folder that load_dataset opens.

    Args:
        data: A file, folder, Hub id or known set.
        rewriter: framing, or an LLM: a Hub id, a model folder or openai:NAME.
        tones: The tones to write. An LLM takes any, such as rude or formal.
        phrases: Which of framing's two disjoint phrase sets to use.
        prompts: A YAML file that replaces an LLM's prompts: system, rewrite or keep.
    """
    rows, settings = load_rows(data, source, run, None)
    pool = LLMPool(llm)
    settings |= {"rewriter": rewriter, "tones": tones}
    write = partial(rewrite_with_drops, rows, tones=tones, seed=run.seed)
    if rewriter == FRAMING:
        settings["phrases"] = phrases
        write = partial(write, phrases=phrases)
    else:
        from aura_qa.tones.llm_rewriter import PROMPTS

        settings |= pool.open(rewriter).identity | {"prompts": load_prompts(PROMPTS, prompts)}
        write = partial(write, pool.open(rewriter), prompts=settings["prompts"])
    if llm.dry_run:
        write()
        print(pool.summary())
        if rewriter != FRAMING:
            print("A rewrite that fails its checks takes up to two more calls.")
        return
    with RunFolder.open(run.out, "rewrite", settings) as folder:
        if not folder.is_finished:
            rewriting = write()
            variants, drops = rewriting.variants, rewriting.drops
            statistics = variant_statistics(variants, drops)
            variants.save(folder.path, split=str(rows.split), sources=[data], statistics=statistics)
            report = pool.noted_in(variants_report(variants, drops, statistics, rewriter))
            folder.finish(statistics | {"usage": pool.usage()}, None, report)
    print(folder.summary())
