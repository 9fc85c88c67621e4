"""Decoding in which prompts share their common prefixes and finished rows cost nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    StoppingCriteria,
    StoppingCriteriaList,
)

from aura_qa.core.journal import map_batches
from aura_qa.models.linear import fast_linear
from aura_qa.models.loading import Model, evaluating, short_rope_limit
from aura_qa.models.memory import batch_tokens, in_fitting_parts
from aura_qa.models.packing import packed_execution
from aura_qa.models.prefix_tree import PrefixTree, sharing_batches
from aura_qa.models.tree_attention import KeyValueStore, TreePass, supports_trees

# The next token of each of some prompts, given their indices, the step and their logits.
Choose = Callable[[list[int], int, Tensor], list[int]]

_TREE_TOKENS, _TOKENS_A_SEQUENCE = 12_288, 64
_PADDED_TOKENS = 4096
_READ_THEIR_PADDING = ("rwkv", "xlstm")


@dataclass(frozen=True, slots=True)
class Prompt:
    """Its reply runs up to and including the token at which `is_finished` holds."""

    ids: list[int]
    max_new_tokens: int
    is_finished: Callable[[list[int]], bool]

    @property
    def longest(self) -> int:
        return len(self.ids) + self.max_new_tokens

    def ends(self, reply: list[int]) -> bool:
        return len(reply) >= self.max_new_tokens or self.is_finished(reply)


def generate_greedy(
    model: Model,
    prompts: Sequence[Prompt],
    *,
    description: str = "Generating",
    journal: Path | None = None,
) -> list[list[int]]:
    """Each prompt's reply."""
    batches = _batches(model, prompts)
    replies = map_batches(
        lambda batch: _decode(model, prompts, batch, _likeliest),
        batches,
        description=description,
        journal=journal,
        key=lambda batch: [prompts[index].ids for index in batch],
    )
    by_index = dict(zip((index for batch in batches for index in batch), replies, strict=True))
    return [by_index[index] for index in range(len(prompts))]


def generate_each(
    model: Model, prompts: Sequence[Prompt], choose: Choose
) -> Iterator[tuple[int, list[int]]]:
    """Each prompt's index and reply, batch by batch, with tokens picked by `choose`."""
    for batch in _batches(model, prompts):
        yield from zip(batch, _decode(model, prompts, batch, choose), strict=True)


def sample_tokens(logits: Tensor, temperatures: Sequence[float], draws: Sequence[float]) -> Tensor:
    """A token for each row, where its draw from [0, 1) falls in the cumulative distribution.

    With a stream of draws for each row, a reply does not depend on its neighbours in the batch.
    """
    tokens = logits.argmax(-1)
    if warm := [row for row, temperature in enumerate(temperatures) if temperature > 0]:
        scale, draw = torch.tensor([[temperatures[r], draws[r]] for r in warm]).to(logits.device).T
        cumulative = (logits[warm].float() / scale[:, None]).softmax(-1).cumsum(-1)
        place = (draw[:, None] * cumulative[:, -1:]).contiguous()
        tokens[warm] = torch.searchsorted(cumulative, place)[:, 0]
    return tokens


def length_batches(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Batches of indices of similar length, longest first, within `max_tokens` once padded."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or lengths[batches[-1][0]] * (len(batches[-1]) + 1) > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def tokens_a_pass(model: Model) -> int:
    """The tokens of one forward pass."""
    return batch_tokens(model, on_cpu=1024)


def read_prompts(model: Model, tree: PrefixTree, store: KeyValueStore) -> Tensor:
    """Fill `store` with the tree, and return the next-token logits of each of its sequences."""
    ends, end_of_sequence = np.unique([path[-1] for path in tree.paths], return_inverse=True)
    logits, step = [], tokens_a_pass(model)
    for start in range(0, len(tree), step):
        nodes = range(start, min(start + step, len(tree)))
        wanted = torch.as_tensor(ends[(ends >= start) & (ends < nodes.stop)] - start)
        inputs = TreePass(tree, model.device, nodes, store).model_inputs()
        logits.append(model(**inputs, logits_to_keep=wanted.to(model.device)).logits[0])
    return torch.cat(logits)[torch.as_tensor(end_of_sequence)]


def _likeliest(_indices: list[int], _step: int, logits: Tensor) -> list[int]:
    return logits.argmax(-1).tolist()


def longest_in_company(model: Model) -> float:
    """The longest sequence whose logits do not depend on what else is in its batch."""
    reads_padding = model.config.get_text_config().model_type in _READ_THEIR_PADDING
    return 0 if reads_padding else short_rope_limit(model)


def _batches(model: Model, prompts: Sequence[Prompt]) -> list[list[int]]:
    longest, batches = longest_in_company(model), []
    company: dict[int, list[int]] = defaultdict(list)
    for index, prompt in enumerate(prompts):
        if prompt.longest > longest:
            batches.append([index])
        else:
            # Padded rows run on until the last one ends, so they share a cap.
            company[0 if supports_trees(model) else prompt.max_new_tokens].append(index)
    for some in company.values():
        shared = _shared_batches(model, [prompts[index] for index in some])
        batches += [[some[place] for place in batch] for batch in shared]
    return batches


def _shared_batches(model: Model, prompts: Sequence[Prompt]) -> list[list[int]]:
    ids = [prompt.ids for prompt in prompts]
    if not supports_trees(model):
        return length_batches([*map(len, ids)], batch_tokens(model, on_cpu=_PADDED_TOKENS))
    tokens = batch_tokens(model, on_cpu=_TREE_TOKENS)
    return sharing_batches(
        ids,
        max_tokens=tokens,
        max_sequences=tokens // _TOKENS_A_SEQUENCE,
        rooms=[prompt.max_new_tokens for prompt in prompts],
    )


def _decode(
    model: Model, prompts: Sequence[Prompt], batch: Sequence[int], choose: Choose
) -> list[list[int]]:
    is_alone = prompts[batch[0]].longest > longest_in_company(model)
    as_tree = supports_trees(model) and not is_alone
    decode = _decode_tree if as_tree else _decode_padded

    def decode_part(part: Sequence[int]) -> list[list[int]]:
        def choose_in_part(rows: list[int], step: int, logits: Tensor) -> list[int]:
            return choose([part[row] for row in rows], step, logits)

        return decode(model, [prompts[index] for index in part], choose_in_part)

    with packed_execution(model) if as_tree else fast_linear(model), evaluating(model):
        return in_fitting_parts(decode_part, batch)


def _decode_tree(model: Model, prompts: Sequence[Prompt], choose: Choose) -> list[list[int]]:
    tree = PrefixTree([prompt.ids for prompt in prompts])
    store = KeyValueStore(len(tree) + sum(prompt.max_new_tokens for prompt in prompts))
    logits = read_prompts(model, tree, store)
    replies: list[list[int]] = [[] for _ in prompts]
    active = list(range(len(prompts)))
    for step in range(max(prompt.max_new_tokens for prompt in prompts)):
        for index, token in zip(active, choose(active, step, logits), strict=True):
            replies[index].append(token)
        active = [index for index in active if not prompts[index].ends(replies[index])]
        if not active:
            break
        nodes = tree.extend(active, [replies[index][-1] for index in active])
        logits = model(**TreePass(tree, model.device, nodes, store).model_inputs()).logits[0]
    return replies


class _Replies(StoppingCriteria):
    """Collects what `generate` writes, and tells it which rows are finished."""

    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self.prompts = prompts
        self.replies: list[list[int]] = [[] for _ in prompts]
        self.finished = [False] * len(prompts)

    def __call__(self, input_ids: Tensor, scores: Any, **_: Any) -> Any:
        for row, token in enumerate(input_ids[:, -1].tolist()):
            if not self.finished[row]:
                self.replies[row].append(token)
                self.finished[row] = self.prompts[row].ends(self.replies[row])
        return torch.tensor(self.finished, device=input_ids.device)


def _decode_padded(model: Model, prompts: Sequence[Prompt], choose: Choose) -> list[list[int]]:
    tokens = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(prompt.ids) for prompt in prompts],
        batch_first=True,
        padding_value=-1,
        padding_side="right" if model.config.is_encoder_decoder else "left",
    ).to(model.device)
    collected = _Replies(prompts)

    def keep_chosen(_: Tensor, logits: Tensor) -> Tensor:
        rows, step = list(range(len(prompts))), max(map(len, collected.replies))
        chosen = torch.tensor(choose(rows, step, logits), device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0.0)

    # Spelt out, because a checkpoint's own settings fill in whatever is left unset.
    greedy = GenerationConfig(
        max_new_tokens=prompts[0].max_new_tokens,
        do_sample=False,
        num_beams=1,
        min_length=0,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
        use_cache=True,
        pad_token_id=0,
    )
    ids, mask = tokens.clamp(min=0), (tokens >= 0).long()
    model.generate(
        input_ids=ids,
        attention_mask=mask,
        **_encoded_in_parts(model, ids, mask),
        generation_config=greedy,
        logits_processor=LogitsProcessorList([keep_chosen]),
        stopping_criteria=StoppingCriteriaList([collected]),
    )
    return collected.replies


def _encoded_in_parts(model: Model, ids: Tensor, mask: Tensor) -> dict[str, Any]:
    """Decoding wants many rows at once, and on a CPU an encoder is quickest on few."""
    rows = max(tokens_a_pass(model) // ids.shape[1], 1)
    # An adapter's learnt prompt is added on the way to the encoder.
    if not model.config.is_encoder_decoder or rows >= len(ids) or isinstance(model, PeftModel):
        return {}
    parts = [
        model.get_encoder()(input_ids=some, attention_mask=seen)
        for some, seen in zip(ids.split(rows), mask.split(rows), strict=True)
    ]
    states = torch.cat([part.last_hidden_state for part in parts])
    return {"encoder_outputs": type(parts[0])(last_hidden_state=states)}
