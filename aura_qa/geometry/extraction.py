"""`attention_geometry`: QA rows in, a column per attention feature out."""

import base64
import io
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset
from torch import Tensor
from transformers import AutoConfig, AutoModel

from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.journal import map_batches
from aura_qa.data.columns import with_columns
from aura_qa.data.qa import as_qa, describe_counts, row_problem
from aura_qa.data.tables import Record
from aura_qa.geometry.capture import Measure, measuring
from aura_qa.metrics.attention_features import FeatureSettings
from aura_qa.models import memory
from aura_qa.models.generation import length_batches, longest_in_company
from aura_qa.models.llm import is_remote
from aura_qa.models.loading import Model, Tokenizer, is_encoder, load_model, token_limit
from aura_qa.reading.prompt import EncodedPrompt, QAPrompt

logger = logging.getLogger(__name__)

type AnswerSpan = Literal["passage", "appended"]
MEASURED = "measured"

_CPU_BATCH_TOKENS = 4096


def attention_geometry(
    model: str | Path | Model,
    dataset: Dataset,
    *,
    tokenizer: Tokenizer | None = None,
    prompt: str | None = None,
    answer_span: AnswerSpan = "passage",
    tail_distance: int = FeatureSettings.tail_distance,
    top_k: int = FeatureSettings.top_k,
    drop_first_token: bool = False,
    per_layer: bool = False,
    per_head: bool = False,
    maps: bool = False,
    batch_tokens: int | None = None,
    kernel: bool = False,
    journal: Path | None = None,
) -> Dataset:
    """The rows in their order, with the geometry of the model's attention over each QA prompt.

    Beside the features come `tokens`, `answer_start`, `answer_stop` and `geometry_status`. A row
    that cannot be measured keeps its place, with NaN features and the reason as its status.

    Args:
        prompt: A template with `{context}` and `{question}`.
        answer_span: What the focus features look at: the gold answer where the passage first
            holds it, or the gold answer `appended` to the prompt as the reply.
        tail_distance: Attention further away than this many tokens counts as tail mass.
        top_k: The k of `topk_overlap` and `focus_from_topk_mass`.
        drop_first_token: Leave out the first token, the usual attention sink, and renormalise.
        per_layer: Add `<feature>_per_layer`.
        per_head: Add `<stem>_per_head`, shaped (layers, heads).
        maps: Add `attention_map`: the last four layers' attention in 32 x 32 bins.
        batch_tokens: The most tokens in a batch. A longer row runs alone.
        kernel: Reduce attention with the Triton kernel, on a GPU.
        journal: A folder with which a second call continues an interrupted one.
    """
    require_choice("answer_span", answer_span, get_args(AnswerSpan.__value__))
    settings = FeatureSettings(
        tail_distance=tail_distance,
        top_k=top_k,
        drop_first_token=drop_first_token,
        per_layer=per_layer,
        per_head=per_head,
    )
    dataset = as_qa(dataset)
    model, tokenizer = load_measurable(model, tokenizer)
    if answer_span == "appended" and (is_encoder(model.config) or model.config.is_encoder_decoder):
        raise InputError("Only a causal model reads its own reply; use the answer span `passage`.")
    rows = dataset.select_columns(["context", "question", "answers"]).to_list()
    encoded = _encode(QAPrompt(tokenizer, prompt), rows, answer_span)
    statuses = _statuses(rows, encoded, _longest_prompt(model, tokenizer))
    budget = batch_tokens or memory.batch_tokens(model, on_cpu=_CPU_BATCH_TOKENS)
    passages = {row: rows[row]["context"] for row, x in enumerate(statuses) if x == MEASURED}
    batches = _batches(passages, encoded, int(min(budget, longest_in_company(model))))
    with measuring(model, settings, maps=maps, kernel=kernel) as measure:
        features = _measure_batches(measure, encoded, batches, journal)
    spans = [item.answer for item in encoded]
    return with_measures(
        dataset,
        {
            "geometry_status": pa.array(statuses),
            "tokens": pa.array([len(item.ids) for item in encoded]),
            "answer_start": pa.array([span.start if span else None for span in spans], pa.int64()),
            "answer_stop": pa.array([span.stop if span else None for span in spans], pa.int64()),
            **features,
        },
    )


def load_measurable(
    model: str | Path | Model, tokenizer: Tokenizer | None, *, whole: bool = False
) -> tuple[Model, Tokenizer]:
    """`load_model`, for encoders too. Those may lack a pooler, and need never be `whole`."""
    if not isinstance(model, str | Path):
        return load_model(model, tokenizer)
    if is_remote(str(model)):
        raise InputError(f"{model} does not show its attention; give a Hub id or a model folder.")
    try:
        encoder = is_encoder(AutoConfig.from_pretrained(model, trust_remote_code=False))
    except OSError, ValueError:  # an adapter, or a mistake that `load_model` will name
        encoder = False
    return load_model(
        model, tokenizer, auto_class=AutoModel if encoder else None, whole=whole and not encoder
    )


def with_measures(dataset: Dataset, columns: Mapping[str, Any]) -> Dataset:
    """`dataset` with these Arrow columns, in place of any that an earlier run gave it."""
    return with_columns(dataset, columns, replacing=columns)


def _encode(prompt: QAPrompt, rows: list[Record], answer_span: AnswerSpan) -> list[EncodedPrompt]:
    contexts, questions, answers = (
        [row[name] for row in rows] for name in ("context", "question", "answers")
    )
    encoded = prompt.encode(contexts, questions, answers)
    if answer_span == "appended":
        replies = prompt.encode_replies([gold[0] if gold else "" for gold in answers])
        for row, (item, reply) in enumerate(zip(encoded, replies, strict=True)):
            if answers[row]:
                ids = np.append(item.ids, reply[:-1])  # without the end of the turn
                encoded[row] = EncodedPrompt(ids, item.context, range(len(item.ids), len(ids)))
    return encoded


def _longest_prompt(model: Model, tokenizer: Tokenizer) -> int:
    # RoBERTa's positions start at 2, which only its tokenizer's limit shows.
    if is_encoder(model.config):
        return min(token_limit(model), int(tokenizer.model_max_length))
    return token_limit(model)


def _statuses(rows: list[Record], encoded: list[EncodedPrompt], limit: int) -> list[str]:
    """A row with no answer is measured. One that is too long is not cut, as length sways all."""
    statuses = [
        row_problem(row | {"answers": True}) or ("too_long" if len(item.ids) > limit else MEASURED)
        for row, item in zip(rows, encoded, strict=True)
    ]
    skipped = Counter(status for status in statuses if status != MEASURED)
    if MEASURED not in statuses:
        raise InputError(
            f"No row can be measured ({describe_counts(skipped)}); give passages and questions "
            f"that fit the model's {limit:,} tokens."
        )
    if skipped:
        logger.warning("Not measured: %s.", describe_counts(skipped))
    return statuses


def _batches(
    passages: dict[int, str], encoded: list[EncodedPrompt], budget: int
) -> list[list[int]]:
    """Rows of similar length, with the questions on a passage side by side to share its work."""
    longest: Counter[str] = Counter()
    for row, passage in passages.items():
        longest[passage] = max(longest[passage], len(encoded[row].ids))
    order = sorted(passages, key=passages.__getitem__)
    batches = length_batches([longest[passages[row]] for row in order], budget)
    return [[order[index] for index in batch] for batch in batches]


def _measure_batches(
    measure: Measure, encoded: list[EncodedPrompt], batches: list[list[int]], journal: Path | None
) -> dict[str, Any]:
    """An Arrow column per feature, in the order of `encoded`. Rows in no batch hold NaN."""

    def work(batch: Sequence[tuple[list[int], range]]) -> list[str]:
        parts = memory.in_fitting_parts(
            lambda some: [measure([ids for ids, _ in some], [answer for _, answer in some])], batch
        )
        features = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        # As JSON numbers, maps and per-head values would take six times the room.
        packed = io.BytesIO()
        torch.save(features, packed)
        return [base64.b64encode(packed.getvalue()).decode()]

    results = map_batches(
        work,
        [
            [(encoded[row].ids.tolist(), encoded[row].answer or range(0)) for row in batch]
            for batch in batches
        ],
        description="Measuring attention",
        journal=journal,
    )
    columns: dict[str, Tensor] = {}
    for batch, packed in zip(batches, results, strict=True):
        features = torch.load(io.BytesIO(base64.b64decode(packed)), weights_only=True)
        for name, values in features.items():
            if name not in columns:
                columns[name] = values.new_full((len(encoded), *values.shape[1:]), torch.nan)
            columns[name][batch] = values
    return {name: _nested_array(values) for name, values in columns.items()}


def _nested_array(values: Tensor) -> Any:
    array = pa.array(values.flatten().numpy())
    for axis in reversed(range(1, values.ndim)):
        offsets = np.arange(values.shape[:axis].numel() + 1) * values.shape[axis]
        array = pa.LargeListArray.from_arrays(offsets, array)
    return array
