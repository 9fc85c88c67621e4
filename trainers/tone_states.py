"""Mean context states of parallel passages: what a subspace is fitted to and validated on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from datasets import Dataset
from torch import Tensor
from tqdm.auto import tqdm

from aura_qa.core.emotions import ORIGINAL
from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest
from aura_qa.data.parallel import as_parallel
from aura_qa.data.tables import Record
from aura_qa.models.loading import Model, evaluating, token_limit
from aura_qa.models.packing import Pack, packed_execution
from aura_qa.models.prefix_tree import sharing_batches
from aura_qa.models.sites import recording, site_modules
from aura_qa.models.tree_attention import supports_trees
from aura_qa.reading.prompt import QAPrompt
from aura_qa.tones.rewriting import rewrite
from aura_qa.trainers.bags import Bags

_TOKENS_A_PASS, _SEQUENCES_A_PASS = 1024, 32


@dataclass(frozen=True)
class ToneStates:
    """`states` is `(layers, rows, hidden)`. A row is one tone of one source passage."""

    states: Tensor
    sources: list[int]
    tones: list[str]
    groups: list[str]
    lengths: list[int]

    @property
    def tone_names(self) -> list[str]:
        return sorted(set(self.tones))

    def source_means(self) -> Tensor:
        """For each row, the mean state of its source over all tones."""
        return _class_means(self.states, self.sources)[:, self.sources]

    def tone_shifts(self) -> Tensor:
        """`(layers, tones, hidden)`: how each tone moves a passage from its mean, on average."""
        names = self.tone_names
        return _class_means(self.states - self.source_means(), list(map(names.index, self.tones)))


def tone_states(
    model: Model,
    prompt: QAPrompt,
    variants: Dataset,
    *,
    site: str,
    layers: Sequence[int],
    passages: int,
    seed: int,
) -> ToneStates:
    """Run a seeded sample of `passages` sources, each inside the training prompt."""
    modules = site_modules(model, site, layers)
    sources = tone_sources(variants, passages, seed)
    rows = [row for source in sources for row in source]
    encoded = prompt.encode([row["context"] for row in rows], [row["question"] for row in rows])
    fitting, limit = [], token_limit(model)
    for row, item in zip(rows, encoded, strict=True):
        # A question that leaves no room is left out, since only the passage is read.
        cut = item.shortened(limit) or prompt.encode([row["context"]], [""])[0].shortened(limit)
        if cut is None:
            raise InputError("The prompt leaves no room for a passage in this model; shorten it.")
        fitting.append(cut)
    # A causal model's context states do not depend on what follows the context.
    sequences = [item.ids[: item.context.stop].tolist() for item in fitting]
    batches = sharing_batches(sequences, max_tokens=_TOKENS_A_PASS, max_sequences=_SEQUENCES_A_PASS)
    pooled = torch.empty(len(modules), len(rows), model.config.get_text_config().hidden_size)
    with packed_execution(model), evaluating(model):
        for batch in tqdm(batches, "Reading tones", unit="batch", leave=False):
            pack = Pack([sequences[row] for row in batch], as_tree=supports_trees(model))
            with recording(modules) as states:
                pack.logits(model, pack.paths[0][:1], model.device)
            contexts = [
                path[fitting[row].context] for row, path in zip(batch, pack.paths, strict=True)
            ]
            pooled[:, batch] = Bags(contexts, [True] * len(batch)).means(states).cpu()
    return ToneStates(
        pooled,
        sources=[number for number, source in enumerate(sources) for _ in source],
        tones=[row["tone"] for row in rows],
        groups=[row["group"] for row in rows],
        lengths=[len(item.context) for item in fitting],
    )


def tone_sources(variants: Dataset, passages: int, seed: int) -> list[list[Record]]:
    """The rows of distinct passages that have two or more tones."""
    variants = as_parallel(variants)
    if "tone" not in variants.column_names:
        variants = rewrite(variants, seed=seed)
    rows = [row for row in variants.to_list() if row["context"]]
    # An original has no known tone, so it only stands in where there is no neutral variant.
    left_out = ORIGINAL if any(row["tone"] == "neutral" for row in rows) else None
    by_id = defaultdict(list)
    for row in rows:
        by_id[row["id"]].append(row)
    distinct = {}
    for source in by_id.values():
        toned = [row for row in source if row["tone"] != left_out]
        kept = toned if len(toned) > 1 else source
        if len(kept) > 1:
            distinct[digest(seed, sorted(row["context"] for row in kept))] = kept
    if not distinct or passages < 1:
        raise InputError("No passage has two tones; give a passage's variants the same id.")
    return [distinct[key] for key in sorted(distinct)[:passages]]


def _class_means(states: Tensor, classes: list[int]) -> Tensor:
    members = torch.nn.functional.one_hot(torch.tensor(classes)).T.to(states.dtype)
    return members / members.sum(1, keepdim=True) @ states
