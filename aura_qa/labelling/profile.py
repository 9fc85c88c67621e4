"""A labelling run: batch after batch to disk, then the distribution of emotions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import writing_whole
from aura_qa.core.hashing import digest
from aura_qa.core.names import public_name
from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.runs import ROWS_FILE, RunFolder
from aura_qa.data.texts import text_column
from aura_qa.hub_cards.dataset_cards import DEFAULT_CONFIG, write_dataset_card

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Applies the labelling of one batch to each batch, here or on a cluster, keeping their order.
LabelBatches = Callable[[Iterable[pa.Table]], Iterable[pa.Table]]

_EXAMPLES, _EXAMPLE_CHARACTERS = 2, 400


def run_labelling(
    folder: RunFolder,
    batches: Iterable[pa.Table],
    label_batches: LabelBatches,
    *,
    column: str | None,
    total: int | None,
) -> None:
    """Memory does not grow with the input. A rerun skips the batches that are stored."""
    parts: list[Path] = []
    waiting: list[Path] = []
    with tqdm(total=total, desc="Labelling", unit="row", leave=False) as bar:

        def unlabelled() -> Iterator[pa.Table]:
            nonlocal column
            for table in batches:
                column = text_column(table.column_names, column)
                name = f"{len(parts)}-{digest(table.to_pydict())}.parquet"
                parts.append(folder.journal / name)
                if parts[-1].exists():
                    bar.update(len(table))
                else:
                    waiting.append(parts[-1])
                    yield table

        for table in label_batches(unlabelled()):
            with writing_whole(waiting.pop(0)) as scratch:
                pq.write_table(table, scratch)
            bar.update(len(table))
    if column is None or not parts:
        raise InputError(f"{folder.settings['data']} has no rows; give data with text in it.")
    results = _join(parts, folder.rows_path, column)
    data, classifier = (public_name(folder.settings[name]) for name in ("data", "classifier"))
    report = _report(results, data)
    split = folder.settings["split"]
    write_dataset_card(
        folder.path,
        {DEFAULT_CONFIG: {split: ROWS_FILE}},
        "labelled.md",
        task="text-classification",
        sources=[folder.settings["data"]],
        settings={"classifier": classifier, "column": column},
        name=data,
        split=split,
        emotions=EMOTIONS,
        **report.for_card(),
    )
    folder.finish(results, None, report)


def _join(parts: list[Path], path: Path, column: str) -> dict[str, Any]:
    """Write the parts as one file, and count their emotions on the way."""
    try:
        schemas = {pq.read_schema(part).remove_metadata() for part in parts}
        schema = pa.unify_schemas(
            [pq.read_schema(parts[0]), *schemas], promote_options="permissive"
        )
    except pa.ArrowException as error:
        raise InputError(f"A column changes its type ({first_line(error)}); mend it.") from error
    counts, confidence = Counter[str | None](), defaultdict[str, float](float)
    examples = defaultdict[str, list[str]](list)
    with writing_whole(path) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        for table in map(pq.read_table, parts):
            widened = pa.concat_tables([schema.empty_table(), table], promote_options="permissive")
            writer.write_table(widened)
            cells = (table[name].to_pylist() for name in ("emotion", "confidence", column))
            for emotion, sure, text in zip(*cells, strict=True):
                counts[emotion] += 1
                if emotion:
                    confidence[emotion] += sure
                    shown = str(text)[:_EXAMPLE_CHARACTERS]
                    if len(examples[emotion]) < _EXAMPLES and shown not in examples[emotion]:
                        examples[emotion].append(shown)
    return {
        "rows": counts.total(),
        "without_text": counts[None],
        "counts": {name: counts[name] for name in EMOTIONS},
        "mean_confidence": {name: total / counts[name] for name, total in confidence.items()},
        "examples": dict(sorted(examples.items())),
    }


def _report(results: Mapping[str, Any], data: str) -> Report:
    counts = Counter(results["counts"])
    shares = {name: 100 * count / max(counts.total(), 1) for name, count in counts.most_common()}

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.bar_label(axes.bar(list(shares), list(shares.values())), fmt="%.1f")
        axes.set_ylabel("Share of rows (%)")

    commonest, share = next(iter(shares.items()))
    summary = [f"Of {counts.total():,} model-labelled rows, {share:.1f}% are {commonest}."]
    if results["without_text"]:
        summary.append(f"{results['without_text']:,} rows have no text, and so no emotion.")
    rows = [
        (name, counts[name], f"{share:.1f}", results["mean_confidence"].get(name))
        for name, share in shares.items()
    ]
    examples = [(name, text) for name, texts in results["examples"].items() for text in texts]
    return Report(
        f"Emotions in {data}",
        summary,
        [
            Table("Emotions", ("Emotion", "Rows", "Percent", "Mean confidence"), rows),
            Plot("Distribution of emotions", draw),
            Table("The first rows of each", ("Emotion", "Text"), examples),
        ],
    )
