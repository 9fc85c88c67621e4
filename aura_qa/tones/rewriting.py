"""`rewrite`: QA rows in, tone variants out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from datasets import Dataset
from tqdm.auto import tqdm

from aura_qa.core.emotions import EMOTIONS, ORIGINAL, canonical_emotion
from aura_qa.core.errors import InputError, require_choice
from aura_qa.data.groups import column
from aura_qa.data.qa import as_qa
from aura_qa.tones.framing import frame

FRAMING = "framing"


def rewrite(
    dataset: Dataset,
    rewriter: str = FRAMING,
    *,
    tones: Sequence[str] = EMOTIONS,
    phrases: str = "train",
    seed: int = 0,
) -> Dataset:
    """Each row as `original`, followed by a row per tone with the same `id`.

    Questions on one passage share its rewrites. `phrases="test"` gives `framing` a set of phrases
    that training never sees.
    """
    require_choice("The rewriter", rewriter, (FRAMING,))
    dataset = as_qa(dataset)
    if "tone" in dataset.column_names:
        if set(column(dataset, "tone")) != {ORIGINAL}:
            raise InputError(
                "The data already has a tone column; use it as it is, or keep only its "
                "`original` rows."
            )
        dataset = dataset.remove_columns("tone")
    names = [tones] if isinstance(tones, str) else tones
    tones = list(dict.fromkeys(map(canonical_emotion, names)))
    answers: dict[str, list[str]] = defaultdict(list)
    for row in dataset.select_columns(["context", "answers"]).to_list():
        if row["context"]:
            answers[row["context"]] += row["answers"]
    rewrites = {
        passage: frame(passage, tones, answers=gold, phrases=phrases, seed=seed)
        for passage, gold in tqdm(
            answers.items(), "Rewriting", unit="passage", leave=False, delay=1
        )
    }
    return _variant_rows(dataset, rewrites)


def _variant_rows(dataset: Dataset, rewrites: Mapping[str, Mapping[str, str]]) -> Dataset:
    rows, tones, contexts = zip(
        *(
            (row, tone, text)
            for row, passage in enumerate(column(dataset, "context"))
            for tone, text in {ORIGINAL: passage, **rewrites.get(passage, {})}.items()
        ),
        strict=True,
    )
    table = dataset.data.table.take(list(rows))
    table = table.set_column(table.column_names.index("context"), "context", [list(contexts)])
    return Dataset(table.append_column("tone", [list(tones)]).replace_schema_metadata())
