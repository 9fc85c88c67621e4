"""A build as a folder of Parquet configs with a card, which `load_dataset` opens."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.names import public_name
from aura_qa.hub_cards.builder import build_parquet
from aura_qa.hub_cards.dataset_cards import write_dataset_card
from aura_qa.hub_cards.publishing import Pushed, push_saved
from goemotions_audit.build_report import distribution_plot, findings, sets_table

SPLIT = "train"


class AuditSets(dict[str, Dataset]):
    """Config names to datasets. `results` has the figures of the build that made them."""

    def __init__(self, configs: Mapping[str, Dataset], results: Mapping[str, Any]) -> None:
        super().__init__(configs)
        self.results = results

    def save(self, folder: str | Path, *, source: str = "labelled text") -> None:
        """Write data/NAME.parquet for each config, and the card. `source` names the data on it."""
        for name, rows in self.items():
            build_parquet(Path(folder) / config_file(name), rows)
        write_dataset_card(
            Path(folder),
            {name: {SPLIT: config_file(name)} for name in self},
            "audit.md",
            task="text-classification",
            sources=[source],
            findings=findings(self.results),
            tables=[sets_table(self.results)],
            figure=distribution_plot(self.results),
            settings=self.results["writing"] | {"size": self.results["size"]},
            name=public_name(source),
            llms=self.results["llms"],
            example=next((name for name in self if name.endswith("-cam") and self[name]), "rs"),
        )

    def push_to_hub(self, repo_id: str, *, source: str = "labelled text", **options: Any) -> Pushed:
        """One repository with a config for each set. The options are those of `aura_qa.push`."""
        return push_saved(lambda folder: self.save(folder, source=source), repo_id, **options)


def config_file(name: str) -> str:
    return f"data/{name}.parquet"
