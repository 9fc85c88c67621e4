"""The data that a command was given, and how a run records it."""

from typing import Any

from datasets import Dataset

from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.labelled import load_labelled


def load_rows(data: str, source: SourceFlags, run: RunFlags) -> tuple[Dataset, dict[str, Any]]:
    """The rows to audit, by default the training split's, and the settings that identify them."""
    loaded = load_labelled(data, purpose="train", **source.loader_keywords())
    rows = sample_groups(loaded, run.limit, run.seed)
    return rows, {"data": data, "data_digest": content_digest(rows), "seed": run.seed}
