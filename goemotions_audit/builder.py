"""A build as a folder of Parquet configs with a card, which `load_dataset` opens."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from datasets import ArrowBasedBuilder, Dataset, DatasetInfo, SplitGenerator
from datasets.builder import Key

from aura_qa.core.runs import write_parquet
from aura_qa.hub_cards.cards import write_dataset_card
from goemotions_audit.config_names import KINDS

SPLIT = "train"
_ROWS_A_TABLE = 10_000


class VariantBuilder(ArrowBasedBuilder):  # type: ignore[misc]
    """The `datasets` builder of one config. Keywords such as `cache_dir` are the stock ones."""

    def __init__(self, config_name: str, rows: Dataset, **options: Any) -> None:
        self.rows = rows
        super().__init__(config_name=config_name, dataset_name="goemotions-audit", **options)

    def _info(self) -> DatasetInfo:
        return DatasetInfo(features=self.rows.features)

    def _split_generators(self, dl_manager: object) -> list[SplitGenerator]:
        return [SplitGenerator(SPLIT)]

    def _generate_tables(self) -> Iterator[tuple[Key, Any]]:
        for number, table in enumerate(self.rows.with_format("arrow").iter(_ROWS_A_TABLE)):
            yield Key(0, number), table


def config_file(name: str) -> str:
    return f"data/{name}.parquet"


def read_parquet(path: Path) -> Dataset:
    return Dataset(pq.read_table(path))


def write_configs(folder: Path, configs: Mapping[str, Dataset], **facts: Any) -> None:
    """Write data/NAME.parquet for each config, and the card that `facts` fill in."""
    files = {name: config_file(name) for name in configs}
    for name, rows in configs.items():
        if len(rows):
            _build_parquet(name, rows, folder / files[name])
        else:
            # A builder writes no file for no rows, and the columns are still owed.
            write_parquet(folder / files[name], rows)
    splits = {name: {SPLIT: path} for name, path in files.items()}
    write_dataset_card(folder, splits, "audit.md", kinds=KINDS, **facts)


def _build_parquet(name: str, rows: Dataset, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        output = Path(scratch).resolve() / "output"
        VariantBuilder(name, rows, cache_dir=scratch).download_and_prepare(
            str(output), file_format="parquet", max_shard_size="1TB"
        )
        [built] = output.glob("*.parquet")
        built.replace(path)
