"""The words that added context may not use, since naming the label would make the task trivial."""

import re
from collections.abc import Iterable
from functools import cache

from aura_qa.core.emotions import canonical_emotion
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.models.judges import is_neutral

# Spelt out, because a stemmer misses `proud` and `grieve`, and a prefix takes `car` and `glove`.
_FORMS = {
    "admiration": r"admir(e[ds]?|ers?|ing|ingly|abl[ey]|ation)",
    "amusement": r"(un)?amus(e[ds]?|edly|ing|ingly|ements?)",
    "anger": r"anger(s|ed|ing)?|angr(y|ier|iest|ily)",
    "annoyance": r"annoy(s|ed|ing|ingly|ances?)?",
    "approval": r"approv(e[ds]?|ing|ingly|als?)",
    "caring": r"care[ds]?|(un)?caring(ly)?",
    "confusion": r"confus(e[ds]?|edly|ing|ingly|ions?)",
    "curiosity": r"curious(ly|er)?|curiosit(y|ies)",
    "desire": r"desir(e[ds]?|ing|able|ous)",
    "disappointment": r"disappoint(s|ed|edly|ing|ingly|ments?)?",
    "disapproval": r"disapprov(e[ds]?|ing|ingly|als?)",
    "disgust": r"disgust(s|ed|edly|ing|ingly)?",
    "embarrassment": r"embarrass(es|ed|ing|ingly|ments?)?",
    "excitement": r"excit(e[ds]?|edly|ing|ingly|able|ements?)",
    "fear": r"fear(s|ed|ing|ful|fully|some|less)?",
    "gratitude": r"gratitude|(un)?grateful(ly|ness)?",
    "grief": r"grief|griev(e[ds]?|ing|ous)",
    "guilt": r"guilt(y|ily|ier)?",
    "happiness": r"(un)?happ(y|ier|iest|ily|iness)",
    "irony": r"iron(y|ies|ic|ical|ically)",
    "joy": r"joy(s|ful|fully|ous|ously|less)?|overjoyed",
    "love": r"lov(e[ds]?|ers?|ely|ing|ingly|e?able)|beloved",
    "nervousness": r"nervous(ly|ness)?",
    "optimism": r"optimis(m|ts?|tic|tically)",
    "pride": r"pride(d|s|ful)?|proud(ly|er|est)?",
    "realization": r"reali[sz](e[ds]?|ing|ations?)",
    "relief": r"relief|reliev(e[ds]?|ing)",
    "remorse": r"remorse(ful|fully|less)?",
    "sadness": r"sad(ly|ness|der|dest|den|dens|dened|dening)?",
    "sarcasm": r"sarcas(m|tic|tically)",
    "shame": r"sham(e[ds]?|ing|eful|efully|eless)|ashamed",
    "surprise": r"(un)?surpris(e[ds]?|ing|ingly)",
}


def banned_names(label_set: Iterable[str]) -> tuple[str, ...]:
    """GoEmotions' 27 emotions and the data's own labels."""
    return tuple(sorted(filter(names_a_feeling, {*GOEMOTIONS_LABELS, *label_set})))


def names_a_feeling(label: str) -> bool:
    return not is_neutral(label) and label not in ("none", "other", "others")


def find_emotion_word(text: str, names: tuple[str, ...]) -> str | None:
    """The first word of `text` that is a form of one of `names`."""
    found = _pattern(names).search(text)
    return found[0] if found else None


@cache
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])({'|'.join(map(_forms, names))})(?![^\W_])", re.IGNORECASE)


def _forms(name: str) -> str:
    for forms in _FORMS.values():
        if re.fullmatch(forms, name):
            return forms
    stem = re.sub(r"(?<=\w{4})(ment|ness|ity|ion|dom|ing|ful|ed)$", "", name).removesuffix("e")
    bare = "" if len(stem) < 5 else "?"  # `hat` is no form of `hate`
    regular = rf"{re.escape(stem)}(e|e?s|ed|ing|ingly|e?ly|e?ful|e?ness|e?ment|ion|ation){bare}"
    return "|".join(filter(None, [re.escape(name), regular, _FORMS.get(canonical_emotion(name))]))
