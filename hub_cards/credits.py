"""Who made each public set, and on what terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from aura_qa.core.names import public_name
from aura_qa.data import labelled_sets, qa


@dataclass(frozen=True)
class Credit:
    """`license` is the Hub's name for the terms, where a derived set can be given them."""

    name: str
    made_by: str
    terms: str
    license: str | None = None
    hub_id: str | None = None


_SHARE_ALIKE = ("CC BY-SA 4.0", "cc-by-sa-4.0")
_TWEETEVAL = "no restrictions of its own; those of the SemEval task and of Twitter may apply"
_NATURAL_QUESTIONS = ("Kwiatkowski et al. 2019", "CC BY-SA 3.0", "cc-by-sa-3.0")
_CREDITS: dict[str, tuple[str, ...]] = {
    "sample": ("model-written, and bundled with aura-qa", "Apache-2.0", "apache-2.0"),
    "tweetqa": ("Xiong et al. 2019, with crowd workers", *_SHARE_ALIKE),
    "squad": ("Rajpurkar et al. 2016, with crowd workers", *_SHARE_ALIKE),
    "natural_questions": _NATURAL_QUESTIONS,
    "nq": _NATURAL_QUESTIONS,
    "friendsqa": ("Yang and Choi 2019, with crowd workers", "Apache-2.0", "apache-2.0"),
    "goemotions": ("Demszky et al. 2020, with human raters", "CC BY 4.0", "cc-by-4.0"),
    "dailydialog": ("Li et al. 2017", "CC BY-NC-SA 4.0", "cc-by-nc-sa-4.0"),
    "isear": ("Scherer and Wallbott's respondents", "listed as CC BY-NC-SA 3.0"),
    "tweeteval_emotion": ("Barbieri et al. 2020, from SemEval-2018 Task 1", _TWEETEVAL),
    "tweeteval_sentiment": ("Rosenthal et al. 2017 (SemEval-2017 Task 4)", _TWEETEVAL),
    "tweeteval_irony": ("Van Hee et al. 2018 (SemEval-2018 Task 3)", _TWEETEVAL),
    "sst": ("Socher et al. 2013, with crowd workers", "none stated"),
    "sst5": ("Socher et al. 2013, with crowd workers", "none stated"),
    "carer": ("Saravia et al. 2018, labelled automatically", "education and research only"),
    "emoevent_en": (
        "Plaza-del-Arco et al. 2020, with crowd workers",
        "its Hub copies say Apache-2.0 and CC BY-NC-SA 4.0",
    ),
    "affective_text": ("Strapparava and Mihalcea 2007 (SemEval-2007 Task 14)", "none stated"),
    "sarc": ("Khodak et al. 2018, labelled by the commenters", "none stated"),
    "emocontext": ("SemEval-2019 Task 3", "for the task's participants only"),
}
_KNOWN_SETS = qa.KNOWN_SETS | labelled_sets.KNOWN_SETS


def credit_for(source: str) -> Credit:
    """By a known set's name. Any other source is the user's, and has no terms that we know."""
    for name, (made_by, terms, *license_) in _CREDITS.items():
        if re.sub(r"[_-]", "", source.lower()) == name.replace("_", ""):
            hub_id = _KNOWN_SETS[name].hub_id if name in _KNOWN_SETS else None
            return Credit(name, made_by, terms, next(iter(license_), None), hub_id)
    return Credit(public_name(source), "its own authors", "those that its owner gives")


def hub_ids(sources: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (credit_for(name).hub_id for name in sources))))
