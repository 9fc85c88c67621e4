from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.runs import RunFolder
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.texts import load_texts, stream_tables


def command(
    data: str,
    *,
    classifier: str | None = None,
    label_map: Path | None = None,
    stream: Annotated[bool, Parameter(negative=())] = False,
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
    settings = {"data": data, "split": source.split, "column": column}
    if stream:
        options = {"split": source.split, "config": source.subset, "revision": source.revision}
        stored = Path(data).stat() if Path(data).exists() else None
        settings |= options | {
            "limit": run.limit,
            "file": stored and (stored.st_size, stored.st_mtime),
        }
    else:
        rows = sample_groups(load_texts(data, **location), run.limit, run.seed)
        settings["data_digest"], total = content_digest(rows), len(rows)
    from aura_qa.labelling.cluster import map_with_classifier
    from aura_qa.labelling.labelling import ROWS_A_BATCH, label_table
    from aura_qa.labelling.profile import run_labelling
    from aura_qa.labelling.training import open_classifier

    opened = open_classifier(classifier, label_map, data_dir=source.data_dir)
    settings |= {"classifier": opened.name, "classifier_revision": opened.identity}
    with RunFolder.open(run.out, "label", settings) as folder:
        if not folder.is_finished:
            run_labelling(
                folder,
                stream_tables(data, ROWS_A_BATCH, limit=run.limit, **options)
                if stream
                else rows.with_format("arrow").iter(ROWS_A_BATCH),
                partial(map_with_classifier, partial(label_table, column=column), opened, ray=ray),
                column=column,
                total=total,
            )
    print(folder.summary())
