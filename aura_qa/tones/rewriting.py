"""`rewrite`: QA rows in, tone variants out."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from datasets import Dataset
from tqdm.auto import tqdm

from aura_qa.core.emotions import EMOTIONS, ORIGINAL, canonical_emotion
from aura_qa.core.errors import InputError
from aura_qa.data.columns import unhashed
from aura_qa.data.groups import column
from aura_qa.data.qa import as_qa, describe_counts
from aura_qa.models.llm import LLM, open_llm
from aura_qa.models.prompts import PromptSource
from aura_qa.tones.card import ToneVariants
from aura_qa.tones.framing import FRAMING, frame
from aura_qa.tones.report import Drop, drop_counts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rewriting:
    variants: ToneVariants
    tones: list[str]
    drops: list[Drop]


def rewrite(
    dataset: Dataset,
    rewriter: str | LLM = FRAMING,
    *,
    tones: Sequence[str] = EMOTIONS,
    phrases: str = "train",
    prompts: PromptSource = None,
    seed: int = 0,
) -> ToneVariants:
    """Each row as `original`, followed by a row per tone with the same `id`.

    Questions on one passage share its rewrites. `phrases="test"` gives `framing` a set of phrases
    that training never sees. Any other rewriter is an LLM: it takes any tone and `prompts` of your
    own, and a rewrite that keeps failing its checks is left out with a warning.
    """
    result = rewrite_with_drops(
        dataset, rewriter, tones=tones, phrases=phrases, prompts=prompts, seed=seed
    )
    counts = {tone: drop_counts(result.drops, tone) for tone in result.tones}
    if parts := [f"{tone}: {describe_counts(some)}" for tone, some in counts.items() if some]:
        logger.warning("Rewrites dropped (%s).", "; ".join(parts))
    return result.variants


def rewrite_with_drops(
    dataset: Dataset,
    rewriter: str | LLM = FRAMING,
    *,
    tones: Sequence[str] = EMOTIONS,
    phrases: str = "train",
    prompts: PromptSource = None,
    seed: int = 0,
) -> Rewriting:
    """`rewrite`, with a record of each rewrite that was left out."""
    dataset = _originals(dataset)
    names = [tones] if isinstance(tones, str) else tones
    tones = list(dict.fromkeys(map(canonical_emotion, names)))
    if {ORIGINAL, ""} & set(tones):
        raise InputError("A tone cannot be empty or `original`; give it another name.")
    answers: dict[str, list[list[str]]] = defaultdict(list)
    for row in dataset.select_columns(["context", "answers"]).to_list():
        if row["context"]:
            answers[row["context"]].append(row["answers"])
    if rewriter == FRAMING:
        rewrites, drops = {}, []
        bar = tqdm(answers.items(), "Rewriting", unit="passage", leave=False, delay=1)
        for passage, questions in bar:
            gold = [answer for some in questions for answer in some]
            rewrites[passage] = frame(passage, tones, answers=gold, phrases=phrases, seed=seed)
    else:
        # Late, so that framing does not wait for scikit-learn.
        from aura_qa.tones.llm_rewriter import rewrite_passages

        llm = open_llm(rewriter)
        passed, failed = rewrite_passages(llm, answers, tones, prompts=prompts, seed=seed)
        rewrites = {p: {t: passed[p, t] for t in tones if (p, t) in passed} for p in answers}
        drops = [Drop(*job, *failure) for job, failure in failed.items()]
    variants = _variant_rows(dataset, rewrites)
    variants.made_with = {
        "rewriter": rewriter.name if isinstance(rewriter, LLM) else rewriter,
        "phrases": phrases if rewriter == FRAMING else None,
        "seed": seed,
    }
    return Rewriting(variants, tones, drops)


def _originals(dataset: Dataset) -> Dataset:
    dataset = as_qa(dataset)
    if "tone" not in dataset.column_names:
        return dataset
    if set(column(dataset, "tone")) != {ORIGINAL}:
        raise InputError(
            "The data already has a tone column; use it as it is, or keep only its `original` rows."
        )
    return dataset.remove_columns("tone")


def _variant_rows(dataset: Dataset, rewrites: Mapping[str, Mapping[str, str]]) -> ToneVariants:
    rows, tones, contexts = zip(
        *(
            (row, tone, text)
            for row, passage in enumerate(column(dataset, "context"))
            for tone, text in {ORIGINAL: passage, **rewrites.get(passage, {})}.items()
        ),
        strict=True,
    )
    table = dataset.data.table
    place = table.column_names.index("context")
    table = table.remove_column(place).take(list(rows))
    table = table.add_column(place, "context", pa.array(contexts, pa.string()))
    table = table.append_column("tone", pa.array(tones, pa.string()))
    variants: ToneVariants = unhashed(table.replace_schema_metadata(), ToneVariants)
    return variants
