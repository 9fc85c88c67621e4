"""From a file, a folder, a Hub id or a known name to the records of one split."""

import glob
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import datasets
import yaml
from datasets.exceptions import DatasetGenerationError, DatasetsError
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.files import read_text
from aura_qa.core.names import is_hub_id
from aura_qa.data.columns import dataset_records, unhashed
from aura_qa.data.tables import TABLE_SUFFIXES, HeaderScore, Record, read_table, table_format

logger = logging.getLogger(__name__)

Splits = dict[str, Callable[[], list[Record]]]
Purpose = Literal["train", "test"]

UNSPLIT = "all"
_SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "trn": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
    "tst": "test",
}
_FAILURES = (DatasetsError, OSError, RuntimeError, ValueError, yaml.YAMLError, httpx.HTTPError)


@dataclass(frozen=True)
class KnownSet:
    """A public set. `files` and `hub_splits` map our split names to the publisher's."""

    folder: str
    files: Mapping[str, str]
    hub_id: str | None = None
    hub_config: str | None = None
    hub_splits: Mapping[str, str] = field(default_factory=dict)
    hub_rows: tuple[str, str] | None = None
    """Keep only the Hub rows that have this value in this column."""
    hub_repair: Callable[[Record], Record] = dict
    """Undoes what the Hub's copy did to a row."""
    read: Callable[[Path], list[Record]] | None = None
    """The reader of a published file that is not an ordinary table."""


def open_splits(
    source: str | Path,
    known: Mapping[str, KnownSet],
    header_score: HeaderScore,
    *,
    config: str | None = None,
    revision: str | None = None,
    data_dir: str | Path | None = None,
) -> Splits:
    """A loader for each split of `source`. Data without splits has the one split `all`."""
    path = Path(source).expanduser()
    read = partial(read_table, header_score=header_score, sheet=config)
    by_name = {_plain(name): entry for name, entry in known.items()}
    if path.is_file():
        return {UNSPLIT: partial(read, path)}
    if path.is_dir():
        published = by_name.get(_plain(path.name))
        splits = _published_splits(published, path, read) if published else {}
        return splits or _folder_splits(path, config, read)
    if entry := by_name.get(_plain(str(source))):
        return _known_splits(entry, revision, data_dir or os.environ.get("AURA_QA_DATA_DIR"), read)
    if table_format(path) in TABLE_SUFFIXES or not re.fullmatch(
        r"\w[\w.-]*(/[\w.-]+)?", str(source)
    ):
        raise InputError(f"{source} does not exist; check the path.")
    return _hub_splits(str(source), config, revision)


def is_known(source: str | Path, known: Mapping[str, KnownSet]) -> bool:
    """Whether `source` is a known set's name or the folder of its published files."""
    path = Path(source).expanduser()
    name = path.name if path.is_dir() else str(source)
    return not path.is_file() and _plain(name) in map(_plain, known)


def choose_split(
    source: str | Path, splits: Splits, split: str | None, purpose: Purpose | None = None
) -> str:
    """The split that was asked for, or else the one that suits `purpose`. Never a merger."""
    names = list(splits)
    if split is not None:
        wanted = [
            split,
            *(name for name in names if canonical_split(name) == canonical_split(split)),
        ]
        if names == [UNSPLIT]:
            wanted.append(UNSPLIT)
            if split != UNSPLIT:
                logger.warning(
                    "%s has no splits, so all of its rows are read as %s.", source, split
                )
    elif purpose == "train":
        # A lone test split is not trained on unless it is asked for by name.
        wanted = [name for name in names if canonical_split(name) in ("train", UNSPLIT)]
    elif len(names) == 1:
        wanted = names
    else:
        wanted = held_out_splits(splits) if purpose == "test" else []
    for name in wanted:
        if name in splits:
            return name
    missing = split or purpose
    problem = f"has no {missing} split" if missing else "has several splits"
    raise InputError(f"{source} {problem}; choose one of {', '.join(names)} with --split.")


def stored_split(name: str) -> str:
    """A split's name in the form that `datasets` takes."""
    return "train" if name == UNSPLIT else re.sub(r"\W", "_", name)


def named_split(rows: datasets.Dataset, name: str) -> datasets.Dataset:
    """With its `split` set, so that what is made of a test split is saved as one."""
    return unhashed(rows.data, split=datasets.NamedSplit(stored_split(name)))


def held_out_splits(splits: Splits) -> list[str]:
    """The names of the test and validation splits, in that order."""
    return [
        name for kind in ("test", "validation") for name in splits if canonical_split(name) == kind
    ]


def card_configs(source: str | Path) -> list[str]:
    """The configs of a Hub dataset or of a folder with a card. Other sources have none."""
    path = Path(source).expanduser()
    if not (_has_card(path) if path.exists() else is_hub_id(source)):
        return []
    with _loading_whole(source) as name:
        return list(datasets.get_dataset_config_names(name))


def load_config(
    source: str | Path, config: str | None, revision: str | None
) -> datasets.DatasetDict:
    with _loading_whole(source) as name, tempfile.TemporaryDirectory() as scratch:
        # A folder is cached under its bare name, where it would hide an installed dataset.
        local = {"cache_dir": scratch, "keep_in_memory": True} if Path(name).is_dir() else {}
        return datasets.load_dataset(name, config, revision=revision, **local)


@contextmanager
def loading_dataset(source: str | Path) -> Iterator[str]:
    """Yield the name to give to `datasets`, and put its failures in our words."""
    path = Path(source).expanduser()
    try:
        yield str(path.resolve() if path.exists() else source)
    except InputError:
        raise
    except _FAILURES as error:
        # Only the words tell these apart: `datasets` raises a plain ValueError.
        if configs := re.search(r"available configs: \[(.*)\]", str(error)):
            names = configs[1].replace("'", "")
            raise InputError(
                f"{source} has several configs; choose one of {names} with --subset."
            ) from error
        cause = (error.__cause__ or error) if type(error) is DatasetGenerationError else error
        raise InputError(
            f"{source} did not load as a dataset ({first_line(cause)}); {_remedy(source, cause)}."
        ) from error


def reads_as_pattern(name: str) -> bool:
    """`datasets` globs a folder's path, so `run [1]` would give the files of `run 1`, or none."""
    return Path(name).is_dir() and glob.glob(name) != [name]  # noqa: PTH207


@contextmanager
def _loading_whole(source: str | Path) -> Iterator[str]:
    with loading_dataset(source) as name, tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(name, f"{scratch}/rows") if reads_as_pattern(name) else name


def _remedy(source: str | Path, error: BaseException) -> str:
    if isinstance(error, UnicodeError):
        return "save it as UTF-8"
    if isinstance(error, yaml.YAMLError):
        return "correct the metadata in its README.md"
    if source == "aura-qa":
        return "run `aura-qa install` first"
    if isinstance(error, httpx.TransportError):
        return "check the connection, and run this again"
    if "gated dataset" in str(error):
        return "accept its terms on the Hub, and run `hf auth login`"
    return "check the name or path, or give published files with --data-dir"


def _has_card(folder: Path) -> bool:
    card = folder / "README.md"
    return card.is_file() and bool(re.search(r"^configs:", read_text(card), re.MULTILINE))


def canonical_split(split: str) -> str:
    return _SPLIT_NAMES.get(split.lower(), split)


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name.lower())


def _published_splits(
    entry: KnownSet, folder: Path, read: Callable[[Path], list[Record]]
) -> Splits:
    found = {split: sorted(folder.glob(pattern)) for split, pattern in entry.files.items()}
    return {split: partial(entry.read or read, paths[0]) for split, paths in found.items() if paths}


def _known_splits(
    entry: KnownSet,
    revision: str | None,
    data_dir: str | Path | None,
    read: Callable[[Path], list[Record]],
) -> Splits:
    if data_dir is None and entry.hub_id:
        return {
            split: partial(_known_hub_records, entry, revision, hub_split)
            for split, hub_split in entry.hub_splits.items()
        }
    folder = Path(data_dir or ".").expanduser() / entry.folder
    if splits := _published_splits(entry, folder, read):
        return splits
    raise InputError(
        f"{folder} has none of {', '.join(entry.files.values())}; "
        f"point --data-dir at the folder that holds {entry.folder}/."
    )


def _known_hub_records(entry: KnownSet, revision: str | None, split: str) -> list[Record]:
    loaded = load_config(str(entry.hub_id), entry.hub_config, revision)
    if split not in loaded:
        raise InputError(f"{entry.hub_id} has no {split} split; use --data-dir for your own copy.")
    rows = loaded[split]
    if entry.hub_rows:
        column, value = entry.hub_rows
        rows = rows.filter(lambda cell: cell == value, input_columns=column)
    return list(map(entry.hub_repair, dataset_records(rows)))


def _folder_splits(
    folder: Path, config: str | None, read: Callable[[Path], list[Record]]
) -> Splits:
    if _has_card(folder):
        return _hub_splits(str(folder.resolve()), config, None)
    if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
        saved = datasets.load_from_disk(str(folder))
        parts = saved if isinstance(saved, dict) else {UNSPLIT: saved}
        return {str(name): partial(dataset_records, rows) for name, rows in parts.items()}
    tables = [
        path
        for path in sorted(folder.iterdir())
        if table_format(path) in TABLE_SUFFIXES and not path.name.startswith((".", "~"))
    ]
    if not tables:
        raise InputError(f"{folder} holds no data files; name a file or another folder.")
    files: dict[str, list[Path]] = {}
    for path in tables:
        words = re.split(r"[^a-z]+", path.name.lower())
        unnamed = UNSPLIT if len(tables) == 1 else path.name
        split = next((_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES), unnamed)
        files.setdefault(split, []).append(path)
    return {split: partial(_read_shards, paths, read) for split, paths in files.items()}


def _read_shards(paths: Sequence[Path], read: Callable[[Path], list[Record]]) -> list[Record]:
    if len({re.sub(r"\d+", "", path.name) for path in paths}) > 1:
        raise InputError(f"{paths[0]} and {paths[-1]} are both named like one split; name a file.")
    return [record for path in paths for record in read(path)]


def _hub_splits(name: str, config: str | None, revision: str | None) -> Splits:
    loaded = load_config(name, config, revision)
    return {str(split): partial(dataset_records, rows) for split, rows in loaded.items()}
