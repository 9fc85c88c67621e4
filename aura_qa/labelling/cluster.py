"""One function of the classifier over many items, in this process or on a Ray cluster."""

import copy
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from logging import WARNING
from typing import Any

import pyarrow as pa

from aura_qa.core.errors import InputError, first_line, require_extra
from aura_qa.labelling.cascade import EmotionClassifier

Work = Callable[[pa.Table, EmotionClassifier], pa.Table]

# Each round starts the workers anew, and its batches wait in the cluster's object store.
_BATCHES_A_WORKER = 64


def map_with_classifier(
    work: Work, classifier: EmotionClassifier, tables: Iterable[pa.Table], *, ray: str | None = None
) -> Iterator[pa.Table]:
    """`work` on each table, in order. None is cut or joined, so workers change no result."""
    if ray is None:
        return (work(table, classifier) for table in tables)
    require_extra("ray", "ray", "--ray")
    return _on_cluster(work, classifier, iter(tables), ray)


class _Worker:
    def __init__(self, work: Work, classifier: EmotionClassifier) -> None:
        self._work, self._classifier = work, classifier

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        result = self._work(_unpacked(row["table"]), self._classifier)
        return {"table": _packed(result)}


def _on_cluster(
    work: Work, classifier: EmotionClassifier, tables: Iterator[pa.Table], address: str
) -> Iterator[pa.Table]:
    import ray

    try:
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=WARNING)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Ray did not connect ({first_line(error)}); check --ray.") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars, context.execution_options.preserve_order = False, True
    resources = ray.cluster_resources()
    device = "GPU" if resources.get("GPU") else "CPU"
    unloaded = copy.copy(classifier)
    vars(unloaded).pop("members", None)  # each worker loads the weights onto its own device
    while part := list(islice(tables, _BATCHES_A_WORKER * int(resources[device]))):
        rows = [{"table": _packed(table)} for table in part]
        labelled = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            _Worker,
            fn_constructor_args=(work, unloaded),
            compute=ray.data.ActorPoolStrategy(size=min(int(resources[device]), len(rows))),
            num_cpus=1,
            num_gpus=int(device == "GPU"),
        )
        yield from (_unpacked(row["table"]) for row in labelled.iter_rows())


def _packed(table: pa.Table) -> bytes:
    """A table as one cell, which Ray cannot cut, join or retype."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _unpacked(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
