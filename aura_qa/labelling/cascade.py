"""`EmotionClassifier`: one or more members, of which the gates decide on sarcasm first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from transformers.utils.hub import cached_file

from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.errors import InputError
from aura_qa.core.files import read_json, write_json
from aura_qa.core.hashing import digest
from aura_qa.hub_cards.publishing import Pushed, push
from aura_qa.labelling.label_map import SARCASM, MapSource, load_label_map
from aura_qa.labelling.member import Member, Probabilities
from aura_qa.models.loading import model_revision, naming_failures

FORMAT_VERSION = 1
CASCADE_FILE = "cascade.json"
_SARCASM = EMOTIONS.index(SARCASM)


@dataclass(frozen=True)
class Labels:
    """The cascade's decisions on texts with these `probabilities`, in the order of `EMOTIONS`."""

    probabilities: Probabilities

    @cached_property
    def indices(self) -> NDArray[np.int64]:
        """Sarcasm at a probability of one half or more, and otherwise the likeliest other one."""
        others = np.where(np.arange(len(EMOTIONS)) == _SARCASM, -1, self.probabilities)
        is_sarcasm = self.probabilities[:, _SARCASM] >= 0.5
        indices: NDArray[np.int64] = np.where(is_sarcasm, _SARCASM, others.argmax(1))
        return indices

    @property
    def emotions(self) -> list[str]:
        return [EMOTIONS[index] for index in self.indices]

    @property
    def confidences(self) -> Probabilities:
        return self.probabilities[np.arange(len(self.indices)), self.indices]

    @property
    def margins(self) -> Probabilities:
        """The label's lead over the likeliest other emotion."""
        is_label = np.arange(len(EMOTIONS)) == self.indices[:, None]
        return np.asarray(self.confidences - np.where(is_label, 0, self.probabilities).max(1))


def combine(members: Sequence[Probabilities], gates: Sequence[bool]) -> Probabilities:
    """Sarcasm gets the gates' mean. The rest is shared out by all members' mean over the eight."""
    stacked = np.stack(members)
    sarcasm = stacked[list(gates), :, _SARCASM].sum(0) / max(sum(gates), 1)
    rest = 1 - stacked[:, :, [_SARCASM]]
    stacked[:, :, _SARCASM] = 0
    # The sum as well, since one minus a number near one is imprecise.
    stacked /= np.maximum(rest, stacked.sum(-1, keepdims=True)).clip(min=np.finfo(np.float32).tiny)
    combined: Probabilities = stacked.mean(0) * (1 - sarcasm[:, None])
    combined[:, _SARCASM] = sarcasm
    return combined


class EmotionClassifier:
    """What `train_classifier` wrote, or any sequence classifier whose labels map to the nine.

    The weights are loaded on first use.
    """

    def __init__(self, name: str | Path, label_map: MapSource = None) -> None:
        self.name, self._targets = str(name), load_label_map(label_map)
        self.identity = digest(model_revision(self.name), self._targets)

    @classmethod
    def from_pretrained(cls, name: str | Path, label_map: MapSource = None) -> Self:
        return cls(name, label_map)

    @cached_property
    def members(self) -> list[Member]:
        listing = cached_file(self.name, CASCADE_FILE, _raise_exceptions_for_missing_entries=False)
        if listing is None:
            return [Member(self.name, self._targets)]
        cascade = read_json(Path(listing))
        if cascade["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.name} was written by a newer aura-qa; upgrade to open it.")
        folder = Path(listing).parent
        if not Path(self.name).is_dir():
            with naming_failures(self.name):
                snapshot_download(self.name, revision=folder.name)
        return [Member(folder / part, self._targets) for part in cascade["members"]]

    def classify(self, texts: Sequence[str]) -> Labels:
        """A text that is longer than a window gets the labels of its most confident one."""
        if not texts:
            return Labels(np.empty((0, len(EMOTIONS)), np.float32))
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        pieces, owners = min(self.members, key=lambda one: one.window).windows(list(distinct))
        found = [member.probabilities(pieces) for member in self.members]
        windows = Labels(combine(found, [member.is_gate for member in self.members]))
        by_confidence = np.lexsort((-windows.confidences, np.array(owners)))
        best = by_confidence[np.unique(owners, return_index=True)[1]]
        return Labels(windows.probabilities[best[[distinct[text] for text in texts]]])

    def push_to_hub(self, repo_id: str, **options: Any) -> Pushed:
        """The options are those of `aura_qa.push`."""
        return push(self.name, repo_id, **options)


def member_folder(number: int) -> str:
    """The first member lies at the top, so that stock calls load the folder itself."""
    return f"members/{number}" if number else "."


def write_cascade(folder: Path, members: int) -> None:
    parts = list(map(member_folder, range(members)))
    write_json(folder / CASCADE_FILE, {"format_version": FORMAT_VERSION, "members": parts})
