from pathlib import Path
from typing import Annotated

from aura_qa.core.command_line import MANY, RunFlags, SourceFlags
from aura_qa.core.files import read_yaml
from aura_qa.core.hashing import digest
from aura_qa.core.runs import RunFolder
from goemotions_audit.transfer_sets import ENCODER, load_transfer_sets


def command(
    folder: Path,
    *,
    against: Annotated[tuple[str, ...], MANY] = (),
    label_map: str | None = None,
    sets: Annotated[tuple[str, ...], MANY] = (),
    model: str = ENCODER,
    folds: int = 5,
    epochs: int = 20,
    cache_dir: Path | None = None,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Train a classifier on each built set, and score it zero-shot on other datasets.

    Args:
        folder: The output of `build`.
        against: External sets, each a name, NAME:SPLIT or a file. By default, the paper's.
        label_map: A YAML file that maps external labels to yours, or a built-in map's name.
        sets: The built sets to train on. By default, all.
        model: The encoder whose last layer is trained: a Hub id or a folder.
        folds: Models per set. Each is trained without one fold.
        epochs: Passes over the training rows.
        cache_dir: Keep the encoded texts here for later runs (3 KB a token with BERT-base).
    """
    data = load_transfer_sets(
        folder,
        against,
        sets=sets,
        label_map=read_yaml(label_map) if label_map and Path(label_map).suffix else label_map,
        loading=source.loader_keywords(),
        folds=folds,
        limit=run.limit,
        seed=run.seed,
    )
    # Late, so that help and mistakes in the data do not wait for torch.
    from aura_qa.models.loading import model_revision
    from aura_qa.trainers.classifier import ClassifierConfig
    from goemotions_audit.transfer import run_transfer
    from goemotions_audit.transfer_report import transfer_report

    config = ClassifierConfig(epochs=epochs, seed=run.seed)
    settings = {
        "data": folder,
        "data_digest": digest(data.training),
        "against": list(data.external),
        "against_digest": data.external_digest(),
        "model": model,
        "model_revision": model_revision(model),
        "folds": folds,
        **vars(config),
    }
    with RunFolder.open(run.out, "transfer", settings) as out:
        if not out.is_finished:
            result = run_transfer(data, model, config, folds, cache_dir or out.journal)
            out.finish(result.metrics, result.rows, transfer_report(result.metrics, model))
    print(out.summary())
