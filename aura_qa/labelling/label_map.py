"""From other label sets to the nine emotions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from aura_qa.core.emotions import EMOTIONS, canonical_emotion
from aura_qa.core.errors import InputError, require_choice
from aura_qa.core.files import read_yaml
from aura_qa.data.labelled import label_names

type MapSource = str | Path | Mapping[str, str | Sequence[str]] | None

SARCASM = "sarcasm"
NOT_SARCASM, DROPPED = "not_sarcasm", "dropped"
# GoEmotions' Ekman groups (Demszky et al. 2020), with excitement apart. Each emotion also takes
# its own name and aliases.
LABEL_MAP = {
    "anger": ("annoyance", "disapproval"),
    "fear": ("nervousness",),
    "joy": (
        *("admiration", "amusement", "approval", "caring", "desire", "gratitude", "love"),
        *("optimism", "pride", "relief"),
    ),
    "sadness": ("disappointment", "embarrassment", "grief", "remorse"),
    "surprise": ("confusion", "curiosity", "realization"),
    SARCASM: ("irony",),
    NOT_SARCASM: ("non_irony",),
    DROPPED: ("others",),
}
_TARGETS = (*EMOTIONS, NOT_SARCASM, DROPPED)


def load_label_map(own: MapSource = None) -> dict[str, str]:
    """Each source label's target. `own` lists labels under targets, and overrides ours."""
    given = read_yaml(own) if isinstance(own, str | Path) else own or {}
    targets = {target: target for target in _TARGETS}
    for target, labels in (*LABEL_MAP.items(), *given.items()):
        target = canonical_emotion(str(target))
        require_choice("A label map's key", target, _TARGETS)
        listed = list(labels) if isinstance(labels, tuple | list) else labels
        targets |= dict.fromkeys(label_names(listed), target)
    return targets


def target_of(label: str, targets: Mapping[str, str], owner: str) -> str:
    target = targets.get(label.lower()) or targets.get(canonical_emotion(label))
    if target is None:
        raise InputError(
            f"{owner} has the label {label!r}, which stands for none of the nine emotions; "
            f"list it under one, or under `{DROPPED}`, in a --label-map file."
        )
    return target
