from typing import Annotated, Literal

from aura_qa.cli.inputs import load_rows
from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.runs import RunFolder
from aura_qa.hub_cards.cards import write_dataset_card
from aura_qa.tones.report import variant_statistics, variants_report
from aura_qa.tones.rewriting import FRAMING, rewrite


def command(
    data: str,
    *,
    rewriter: str = FRAMING,
    tones: Annotated[tuple[str, ...], MANY] = EMOTIONS,
    phrases: Literal["train", "test"] = "train",
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Write each passage again in each tone, as a folder that load_dataset opens.

    Args:
        data: A file, folder, Hub id or known set.
        rewriter: What writes the variants.
        tones: The tones to write.
        phrases: Which of framing's two disjoint phrase sets to use.
    """
    rows, settings = load_rows(data, source, run, None)
    settings |= {"rewriter": rewriter, "tones": tones, "phrases": phrases}
    folder = RunFolder.open(run.out, "rewrite", settings)
    if not folder.is_finished:
        variants = rewrite(rows, rewriter, tones=tones, phrases=phrases, seed=run.seed)
        statistics = variant_statistics(variants)
        write_dataset_card(
            folder.path,
            {"default": {source.split or "train": "rows.parquet"}},
            "variants.md",
            questions=statistics["questions"],
            tones=tones,
            rewriter=rewriter,
        )
        folder.finish(statistics, variants, variants_report(variants, statistics, rewriter))
    print(folder.summary())
