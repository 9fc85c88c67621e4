"""`install_dataset`: make `load_dataset("aura-qa")` work from any script.

`load_dataset` falls back to the newest cached copy of a name that the Hub does not have. So a name
gets one copy, of one config. A copy appears only once it is whole, and before the old one goes.
"""

import logging
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import datasets
import pyarrow as pa
from datasets import Dataset
from filelock import FileLock

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import write_json
from aura_qa.core.names import public_name
from aura_qa.data.columns import unhashed
from aura_qa.data.groups import column
from aura_qa.data.qa import load_qa, load_qa_splits
from aura_qa.data.sample import SAMPLE
from aura_qa.data.sources import card_configs, load_config, stored_split
from aura_qa.hub_cards.builder import RowsBuilder
from aura_qa.hub_cards.dataset_cards import DEFAULT_CONFIG

logger = logging.getLogger(__name__)

NAME = "aura-qa"
RELEASE = "avalab/aura_qa"
_MARK = "installed_by_aura_qa.json"


def install_dataset(
    source: str | Path = RELEASE,
    name: str = NAME,
    *,
    config: str | None = None,
    revision: str | None = None,
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """Put a dataset in the `datasets` cache under a bare name, and return its splits' sizes.

    Under `aura-qa`, the source goes through `load_qa`'s column recognition. Under another name, a
    folder with a card or a Hub dataset is taken as it is; of its configs, the one so named.
    """
    home = _home(name)
    configs = card_configs(source) if name != NAME else []
    if configs:
        splits = load_config(source, config or (name if name in configs else None), revision)
    else:
        location = {"config": config, "revision": revision, "data_dir": data_dir}
        splits = load_qa_splits(source, columns=columns, **location)
    if name == NAME and _is_sample(splits):
        raise InputError(f"The bundled sample is not {NAME}; install it under another --name.")
    splits = _alike({stored_split(split): rows for split, rows in splits.items()}, source)
    with _changing(home) as scratch:
        earlier = _own_copies(home)
        builder = RowsBuilder(
            splits,
            dataset_name=name,
            config_name=DEFAULT_CONFIG,
            hash=uuid.uuid4().hex[:16],
            cache_dir=str(scratch),
        )
        builder.download_and_prepare()
        built = Path(builder.cache_dir)
        write_json(built / _MARK, {"source": public_name(source)})
        if earlier:
            built.rename(home.parent / built.relative_to(scratch))
        else:
            (scratch / name).rename(home)
        for copy in earlier:
            copy.rename(scratch / f".{copy.name}")
            copy.with_name(f"{copy.name}_builder.lock").unlink(missing_ok=True)
    if Path(name).is_dir():
        logger.warning("In this working directory, the folder ./%s hides the installed copy.", name)
    return {split: len(rows) for split, rows in splits.items()}


def uninstall_dataset(name: str = NAME) -> None:
    home = _home(name)
    with _changing(home) as scratch:
        if not _own_copies(home):
            raise InputError(f"Nothing is installed as {name}; check --name.")
        home.rename(scratch / name)


def _home(name: str) -> Path:
    if not re.fullmatch(r"[a-z0-9]+([._-][a-z0-9]+)*", name):
        raise InputError(f"The name cannot be {name!r}; use lower-case letters, digits and dashes.")
    return Path(datasets.config.HF_DATASETS_CACHE).expanduser() / name


@contextmanager
def _changing(home: Path) -> Iterator[Path]:
    """One process at a time gets the scratch folder, without what a killed one left in it."""
    scratch = home.with_name(f".{home.name}.partial")
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(home.with_name(f".{home.name}.lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _own_copies(home: Path) -> list[Path]:
    if not home.exists():
        return []
    copies = [path for path in home.glob("*/*/*") if path.is_dir()]
    if not copies or not all((copy / _MARK).exists() for copy in copies):
        raise InputError(
            f"{home} holds data that aura-qa did not install; remove it, or choose another --name."
        )
    return copies


def _is_sample(splits: Mapping[str, Dataset]) -> bool:
    sample = {
        x for part in ("train", "test") for x in column(load_qa(SAMPLE, split=part), "context")
    }
    return any(sample.intersection(column(rows, "context")) for rows in splits.values())


def _alike(splits: Mapping[str, Dataset], source: str | Path) -> dict[str, Dataset]:
    """The splits with the same columns, which a builder needs. A missing one is null."""
    tables = [rows.with_format("arrow")[:] for rows in splits.values()]
    try:
        joined = unhashed(pa.concat_tables(tables, promote_options="permissive"))
    except pa.ArrowException as error:
        raise InputError(
            f"The splits of {source} disagree ({first_line(error)}); give that column one type."
        ) from error
    alike, start = {}, 0
    for name, rows in splits.items():
        alike[name] = joined.select(range(start, start := start + len(rows)))
    return alike
