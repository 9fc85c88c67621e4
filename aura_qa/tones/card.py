"""Tone variants as a folder with a card, and on the Hub."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset

from aura_qa.core.names import public_name
from aura_qa.core.runs import ROWS_FILE, write_parquet
from aura_qa.hub_cards.dataset_cards import DEFAULT_CONFIG, write_dataset_card
from aura_qa.hub_cards.publishing import Pushed, push_saved
from aura_qa.tones.framing import FRAMING
from aura_qa.tones.report import tone_table, variant_statistics


class ToneVariants(Dataset):  # type: ignore[misc]
    """A dataset whose push is private and has a card. `made_with` holds the settings for it."""

    made_with: dict[str, Any]

    def save(
        self,
        folder: Path,
        *,
        split: str = "train",
        sources: Sequence[str] = (),
        statistics: Mapping[str, Any] | None = None,
    ) -> None:
        write_parquet(folder / ROWS_FILE, self)
        write_dataset_card(
            folder,
            {DEFAULT_CONFIG: {split: ROWS_FILE}},
            "variants.md",
            task="question-answering",
            sources=sources,
            tables=[tone_table(statistics or variant_statistics(self))],
            settings=self.made_with | {"rewriter": public_name(self.made_with["rewriter"])},
            framed=self.made_with["rewriter"] == FRAMING,
            split=split,
        )

    def push_to_hub(
        self,
        repo_id: str,
        config_name: str | None = None,
        *,
        split: str = "train",
        source: str | None = None,
        **options: Any,
    ) -> Pushed:
        """`source` names the original data on the card. The options are those of `aura_qa.push`."""
        sources = [source] if source else []
        return push_saved(
            lambda folder: self.save(folder, split=split, sources=sources),
            repo_id,
            config_name=config_name,
            **options,
        )
