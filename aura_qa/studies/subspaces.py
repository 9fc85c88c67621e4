"""A subspace run: fit on most passages, then validate on the rest and on other corpora."""

from collections.abc import Mapping
from typing import Any

from datasets import Dataset, concatenate_datasets

from aura_qa.core.names import public_name
from aura_qa.core.runs import RunFolder
from aura_qa.data.groups import split_groups
from aura_qa.models.loading import load_model
from aura_qa.trainers.subspace import CONFIG_FILE, EmotionSubspace
from aura_qa.trainers.subspace_report import layer_means, subspace_report
from aura_qa.trainers.subspace_validation import validate_subspace

_HELD_OUT_SHARE = 0.25


def run_subspace(
    folder: RunFolder,
    model_name: str,
    variants: Dataset,
    others: Mapping[str, Dataset],
    *,
    prompt: str,
    seed: int,
    **fitting: Any,
) -> None:
    """The folder itself is the subspace."""
    fitted_rows, held_out = split_groups(variants, _HELD_OUT_SHARE * len(variants), seed)
    model, tokenizer = load_model(model_name)
    if not (folder.path / CONFIG_FILE).exists():
        fitted = EmotionSubspace.fit(
            model, tokenizer, fitted_rows, prompt=prompt, seed=seed, **fitting
        )
        fitted.save_pretrained(folder.path)
    subspace = EmotionSubspace.from_pretrained(folder.path)
    corpora = {
        name: validate_subspace(subspace, model, tokenizer, rows, prompt=prompt, seed=seed)
        for name, rows in {"held out": held_out, **others}.items()
    }
    report = subspace_report(subspace, {public_name(name): x for name, x in corpora.items()})
    subspace.save_pretrained(folder.path, sources=[folder.settings["data"]], **report.for_card())
    folder.finish(
        {"rank": subspace.rank, "corpora": {name: layer_means(x) for name, x in corpora.items()}},
        concatenate_datasets(
            [x.add_column("corpus", [name] * len(x)) for name, x in corpora.items()]
        ),
        report,
    )
