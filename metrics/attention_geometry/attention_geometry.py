"""The `attention_geometry` metric."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import datasets
import evaluate

from aura_qa.core.errors import InputError
from aura_qa.metrics.attention_features import FeatureSettings
from aura_qa.metrics.attention_tensors import tensor_features

_INPUTS = """
Args:
    attentions: per row, attention weights shaped (layers, heads, tokens, tokens).
    answer_spans: per row, the answer's (start, stop) positions in those tensors, or None.
    attention_masks: per row, 1 for a token and 0 for padding. Needed only if rows are padded.
    tail_distance, top_k, drop_first_token, per_layer, per_head: as in `attention_geometry`.
Returns:
    A list per feature, with a value per row.
"""
_SETTINGS = {field.name for field in fields(FeatureSettings)}


class AttentionGeometry(evaluate.Metric):  # type: ignore[misc]
    """Geometry features of attention tensors."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Spread, sharpness, depth, head and answer-focus features of attention.",
            citation="",
            inputs_description=_INPUTS,
            # A row is stored as the JSON of its features: as nested lists, its attention would
            # take megabytes.
            features=datasets.Features(
                attentions=datasets.Value("string"),
                answer_spans=datasets.List(datasets.Value("int64")),
            ),
        )

    def add_batch(
        self,
        *,
        attentions: Sequence[Any],
        answer_spans: Sequence[Any] | None = None,
        attention_masks: Sequence[Any] | None = None,
        **options: Any,
    ) -> None:
        """Reduce rows to their features, and keep those alone."""
        # `evaluate.combine` also sends the keywords that are meant for other metrics.
        settings = FeatureSettings(**{name: options[name] for name in _SETTINGS & set(options)})
        spans, masks = (
            [None] * len(attentions) if given is None else given
            for given in (answer_spans, attention_masks)
        )
        if not len(attentions) == len(spans) == len(masks):
            raise InputError("The inputs differ in length; give one span and mask for each row.")
        rows = []
        for number, row in enumerate(zip(attentions, spans, masks, strict=True)):
            try:
                rows.append(json.dumps(tensor_features(*row, settings=settings)))
            except InputError as error:
                raise InputError(f"Row {number}: {error}") from None
        super().add_batch(attentions=rows, answer_spans=[[]] * len(rows))

    def add(
        self,
        *,
        attentions: Any,
        answer_spans: Any = None,
        attention_masks: Any = None,
        **options: Any,
    ) -> None:
        """Add one row."""
        self.add_batch(
            attentions=[attentions],
            answer_spans=[answer_spans],
            attention_masks=[attention_masks],
            **options,
        )

    def compute(self, *, attentions: Sequence[Any] | None = None, **options: Any) -> Any:
        """The features of the rows added so far, and of any given here."""
        if attentions is not None:
            self.add_batch(attentions=attentions, **options)
        elif late := sorted(_SETTINGS & set(options)):
            raise InputError(f"Rows are reduced as they are added; pass {late[0]} to add_batch.")
        return super().compute()

    def _compute(self, attentions: list[str], answer_spans: object) -> dict[str, list[Any]]:
        rows = list(map(json.loads, attentions))
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
