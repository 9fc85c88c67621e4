"""The data, model and prompt that a command was given, and how a run records them."""

import uuid
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.command_line import RunFlags, SourceFlags
from aura_qa.core.files import read_text
from aura_qa.data.groups import content_digest, sample_groups
from aura_qa.data.qa import load_qa
from aura_qa.data.sources import Purpose
from aura_qa.models.llm import LLM, LLMPool, is_remote


def load_rows(
    data: str, source: SourceFlags, run: RunFlags, purpose: Purpose | None
) -> tuple[Dataset, dict[str, Any]]:
    """The QA rows to work on, and the settings that identify them."""
    rows = sample_groups(
        load_qa(data, purpose=purpose, **source.loader_keywords()), run.limit, run.seed
    )
    return rows, {"data": data, "data_digest": content_digest(rows), "seed": run.seed}


def open_reader(name: str, pool: LLMPool) -> Any:
    """A server's model, a function, or the name of a local model. A dry run counts a local one."""
    from aura_qa.reading.functions import PYTHON, import_function

    if name.startswith(PYTHON):
        return import_function(name)
    return pool.open(name) if is_remote(name) or pool.flags.dry_run else name


def reader_settings(model: Any, prompt: Path | None) -> dict[str, Any]:
    # Late, so that help and mistakes in the data do not wait for torch.
    from aura_qa.models.loading import model_revision
    from aura_qa.reading.prompt import checked_template

    template = checked_template(read_text(prompt) if prompt else None)
    if isinstance(model, LLM):
        return model.identity | {"prompt": template}
    if callable(model):
        # Nothing can tell whether the code or data behind it changed, so each run is a new one.
        return {
            "model": getattr(model, "__name__", "function"),
            "python_call": uuid.uuid4().hex,
            "prompt": template,
        }
    return {"model": model, "model_revision": model_revision(model), "prompt": template}
