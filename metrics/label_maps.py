"""Which of a classifier's labels stand for each label of another dataset."""

from collections.abc import Mapping, Sequence

from aura_qa.core.errors import InputError, require_choice

type LabelMap = Mapping[str, str | Sequence[str]]

ALL_OTHERS = "*"

# The sentiment groups are those published with GoEmotions (Demszky et al. 2020).
_POSITIVE = (
    *("admiration", "amusement", "approval", "caring", "desire", "excitement", "gratitude"),
    *("joy", "love", "optimism", "pride", "relief"),
)
_NEGATIVE = (
    *("anger", "annoyance", "disappointment", "disapproval", "disgust", "embarrassment", "fear"),
    *("grief", "nervousness", "remorse", "sadness"),
)
_AMBIGUOUS = ("confusion", "curiosity", "realization", "surprise")


def same_names(*labels: str) -> dict[str, str]:
    return {label: label for label in labels}


_SENTIMENT = {"negative": _NEGATIVE, "neutral": ("neutral", *_AMBIGUOUS), "positive": _POSITIVE}
LABEL_MAPS: Mapping[str, LabelMap] = {
    "dailydialog": same_names("neutral", "anger", "disgust", "fear", "sadness", "surprise")
    | {"happiness": "joy"},
    "isear": same_names("anger", "disgust", "fear", "joy", "sadness")
    | {"shame": "embarrassment", "guilt": "remorse"},
    "tweeteval_emotion": same_names("anger", "joy", "optimism", "sadness"),
    "emocontext": {"angry": "anger", "happy": "joy", "sad": "sadness", "others": ALL_OTHERS},
    "sentiment": _SENTIMENT,
    "tweeteval_sentiment": _SENTIMENT,
    "sst": {"negative": _NEGATIVE, "positive": _POSITIVE},
}


def resolve_label_map(
    label_map: str | LabelMap, source_labels: Sequence[str]
) -> dict[str, list[str]]:
    """Each target's sources as a list, all of them among `source_labels`.

    A built-in map also serves a classifier that knows only some of a target's sources.
    """
    if isinstance(label_map, str):
        require_choice("The label map", label_map, LABEL_MAPS)
        known = {ALL_OTHERS, *source_labels}
        label_map = {
            target: [name for name in _listed(sources) if name in known] or sources
            for target, sources in LABEL_MAPS[label_map].items()
        }
    listed = {str(target): _listed(sources) for target, sources in label_map.items()}
    if not listed:
        raise InputError("The label map is empty; map each target label to its source labels.")
    taken = {name for sources in listed.values() for name in sources}
    others = [name for name in source_labels if name not in taken]
    resolved = {
        target: others if sources == [ALL_OTHERS] else sources for target, sources in listed.items()
    }
    for target, sources in resolved.items():
        unknown = [name for name in sources if name not in source_labels]
        if unknown or not sources:
            wanted = f"needs {unknown[0]!r}, which is not a" if unknown else "has no"
            raise InputError(
                f"The label {target!r} {wanted} source label; "
                f"give a label map that takes it from {', '.join(source_labels)}."
            )
    return resolved


def _listed(sources: object) -> list[str]:
    if isinstance(sources, list | tuple | set):
        return [*map(str, sources)]
    return [] if sources is None else [str(sources)]
