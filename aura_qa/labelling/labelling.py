"""`label_emotions`: an emotion for each row of a dataset, whole or streamed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset
from tqdm.auto import tqdm

from aura_qa.core.errors import InputError
from aura_qa.data.columns import cell_text, unhashed, with_columns
from aura_qa.data.texts import text_column
from aura_qa.labelling.cascade import EmotionClassifier
from aura_qa.labelling.default import open_classifier
from aura_qa.labelling.label_map import MapSource

ROWS_A_BATCH = 2048
_CHARACTERS_AT_ONCE = 2_000_000
_TYPES = {
    "emotion": pa.string(),
    "confidence": pa.float32(),
    "margin": pa.float32(),
    "probabilities": pa.list_(pa.float32()),
}


def label_emotions[Rows: (Dataset, IterableDataset)](
    dataset: Rows,
    classifier: str | Path | EmotionClassifier | None = None,
    *,
    column: str | None = None,
    label_map: MapSource = None,
) -> Rows:
    """Add `emotion`, `confidence`, `margin` and `probabilities`, which are null for empty texts.

    `column` names the text, which is otherwise recognised: a QA set's is its passage. An
    `IterableDataset` is labelled as it is read. With no `classifier`, the fast recipe is trained
    once and kept. `label_map` lists a classifier's own labels under the nine emotions.
    """
    if not isinstance(dataset, Dataset | IterableDataset) or (
        isinstance(dataset, Dataset) and not len(dataset)
    ):
        raise InputError("Expected one split of a dataset, with one or more rows.")
    if dataset.column_names:
        text_column(dataset.column_names, column)
    opened = open_classifier(classifier, label_map)
    if isinstance(dataset, Dataset):
        tables = dataset.with_format("arrow").iter(ROWS_A_BATCH)
        total = -(-len(dataset) // ROWS_A_BATCH)
        bar = tqdm(tables, "Labelling", total, unit="batch", leave=False, delay=1)
        labels = pa.concat_tables(label_table(x, opened, column).select(list(_TYPES)) for x in bar)
        return with_columns(dataset, {name: labels[name] for name in _TYPES})

    def stream() -> Iterator[dict[str, object]]:
        for table in dataset.with_format("arrow").iter(ROWS_A_BATCH):
            yield from label_table(table, opened, column).to_pylist()

    features = None
    if dataset.features:
        no_rows = unhashed(dataset.features.arrow_schema.empty_table())
        features = with_columns(no_rows, {x: pa.array([], _TYPES[x]) for x in _TYPES}).features
    return IterableDataset.from_generator(stream, features)


def label_table(table: pa.Table, classifier: EmotionClassifier, column: str | None) -> pa.Table:
    """One batch of `label_emotions`."""
    texts = list(map(cell_text, table[text_column(table.column_names, column)].to_pylist()))
    # In parts, so that a batch of long documents never has all of its tokens in memory.
    part_of = np.cumsum([*map(len, texts)]) // _CHARACTERS_AT_ONCE
    cells: list[tuple[object, ...]] = [(None,) * 4] * len(texts)
    for part in np.unique(part_of):
        rows = [row for row in np.flatnonzero(part_of == part) if texts[row]]
        labels = classifier.classify([texts[row] for row in rows])
        numbers = (x.tolist() for x in (labels.confidences, labels.margins, labels.probabilities))
        for row, *values in zip(rows, labels.emotions, *numbers, strict=True):
            cells[row] = tuple(values)
    columns = {
        name: pa.array(values, kind)
        for (name, kind), values in zip(_TYPES.items(), zip(*cells, strict=True), strict=True)
    }
    return with_columns(unhashed(table), columns).data.table
