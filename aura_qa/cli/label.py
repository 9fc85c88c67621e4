from functools import partial
from pathlib import Path

from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.runs import RunFolder
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.texts import arrow_tables, load_texts, open_stream, stored_state


def command(
    data: str,
    *,
    classifier: str | None = None,
    label_map: Path | None = None,
    stream: bool = False,
    ray: str | None = None,
    source: SourceFlags = SourceFlags(),
    run: RunFlags = RunFlags(),
) -> None:
    """Label each row's text or passage with one of nine emotions, and plot their distribution.

    Args:
        data: A file, folder, Hub id or known set.
        classifier: A folder or Hub id. By default the fast recipe, trained once and kept.
        label_map: A YAML file that lists the classifier's own labels under the nine emotions.
        stream: Read a Hub dataset, or a Parquet, JSON Lines or text file, in constant memory.
            --limit then takes the first rows.
        ray: Label on this Ray cluster: an address, auto, or local.
    """
    location = source.loader_keywords()
    column, total = location["columns"].get("text"), run.limit
    if stream:
        rows = open_stream(data, split=source.split, config=source.subset, revision=source.revision)
        rows = rows.take(run.limit) if run.limit else rows
        identity = [stored_state(data, source.revision), source.subset, source.revision, run.limit]
    else:
        rows = sample_groups(load_texts(data, **location), run.limit, run.seed)
        identity, total = [content_digest(rows)], len(rows)
    settings = {"data": data, "data_digest": identity, "split": str(rows.split), "column": column}
    from aura_qa.labelling.cluster import map_with_classifier
    from aura_qa.labelling.default import open_classifier
    from aura_qa.labelling.labelling import ROWS_A_BATCH, label_table
    from aura_qa.labelling.profile import run_labelling

    opened = open_classifier(classifier, label_map, data_dir=source.data_dir)
    settings |= {"classifier": opened.name, "classifier_revision": opened.identity}
    with RunFolder.open(run.out, "label", settings) as folder:
        if not folder.is_finished:
            run_labelling(
                folder,
                arrow_tables(rows, ROWS_A_BATCH, data),
                partial(map_with_classifier, partial(label_table, column=column), opened, ray=ray),
                column=column,
                total=total,
            )
    print(folder.summary())
