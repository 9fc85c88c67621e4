"""Batched work with a progress bar, which a rerun continues."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from aura_qa.core.files import read_json, write_json
from aura_qa.core.hashing import digest


def chunks[Item](items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def map_batches[Item](
    work: Callable[[Sequence[Item]], list[Any]],
    batches: Sequence[Sequence[Item]],
    *,
    description: str,
    journal: Path | None = None,
    key: Callable[[Sequence[Item]], object] = list,
) -> list[Any]:
    """The results of `work` on each batch, joined in order.

    With a `journal` folder, each batch's results are stored there as JSON under a digest of the
    batch's `key`. The folder must therefore serve one model and one set of settings.
    """
    results: list[Any] = []
    with tqdm(total=sum(map(len, batches)), desc=description, unit="row", leave=False) as bar:
        for batch in batches:
            if journal is None:
                results += work(batch)
            else:
                entry = journal / f"{digest(key(batch))}.json"
                if not entry.exists():
                    write_json(entry, work(batch))
                results += read_json(entry)
            bar.update(len(batch))
    return results
