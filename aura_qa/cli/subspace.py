from pathlib import Path
from typing import Annotated, Any, Literal

from aura_qa.cli.inputs import reader_settings
from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.runs import RunFolder
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.parallel import load_parallel
from aura_qa.data.sample import SAMPLE


def command(
    data: str = SAMPLE,
    *,
    model: str,
    estimator: Literal["contrast", "svd"] = "contrast",
    rank: int | None = None,
    site: Literal["block", "mlp", "attention"] = "block",
    layers: Annotated[tuple[int, ...] | None, MANY] = None,
    passages: int = 256,
    against: str | None = None,
    prompt: Path | None = None,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Fit a model's emotion subspace, and validate it on held-out passages.

    Args:
        data: Tone variants, parallel text, or plain passages, which are framed.
        model: A Hub id, or the folder of a causal model.
        estimator: The span of the tones' mean shifts, or the paper's centred SVD.
        rank: By default, tones - 1 for contrast and 32 for svd.
        site: Which output of each block is read.
        layers: The blocks to read, from 0. By default, all.
        passages: The most passages to fit to.
        against: A second corpus to validate on.
        prompt: A text file with {context} and {question}, to replace the default prompt.
    """
    rows = sample_groups(load_parallel(data, **source.loader_keywords()), run.limit, run.seed)
    others = {against: load_parallel(against, data_dir=source.data_dir)} if against else {}
    fitting: dict[str, Any] = {
        "estimator": estimator,
        "rank": rank,
        "site": site,
        "layers": layers,
        "passages": passages,
    }
    settings = reader_settings(model, prompt) | fitting
    settings |= {"data": data, "against": against, "seed": run.seed}
    settings["data_digest"] = list(map(content_digest, [rows, *others.values()]))
    with RunFolder.open(run.out, "subspace", settings) as folder:
        if not folder.is_finished:
            from aura_qa.studies.subspaces import run_subspace

            run_subspace(
                folder, model, rows, others, prompt=settings["prompt"], seed=run.seed, **fitting
            )
    print(folder.summary())
