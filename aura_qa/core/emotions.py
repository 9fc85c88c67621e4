"""The nine emotions and the other names that people give them."""

EMOTIONS = (
    "anger",
    "disgust",
    "excitement",
    "fear",
    "joy",
    "neutral",
    "sadness",
    "sarcasm",
    "surprise",
)
ORIGINAL = "original"

_ALIASES = {
    "angry": "anger",
    "disgusted": "disgust",
    "excited": "excitement",
    "afraid": "fear",
    "fearful": "fear",
    "scared": "fear",
    "happiness": "joy",
    "happy": "joy",
    "joyful": "joy",
    "sad": "sadness",
    "sarcastic": "sarcasm",
    "surprised": "surprise",
}


def canonical_emotion(name: str) -> str:
    """`Happy` becomes `joy`. Other names are only lower-cased, so users keep their own tones."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def emotion_names(emotion: str) -> tuple[str, ...]:
    """An emotion's own name, then its aliases."""
    return (emotion, *(alias for alias, meant in _ALIASES.items() if meant == emotion))
