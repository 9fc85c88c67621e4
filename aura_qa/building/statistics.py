"""What a build gave for each emotion: the paper's Table 3, with supply and shortfall."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from aura_qa.building.panel import Panel
from aura_qa.building.passages import Passage
from aura_qa.building.quotas import Quota
from aura_qa.core.emotions import EMOTIONS


def emotion_statistics(
    passages: Sequence[Passage], quotas: Sequence[Quota], panel: Panel
) -> dict[str, dict[str, Any]]:
    supply, found = Counter(one.emotion for one in passages), {}
    for emotion in EMOTIONS:
        own = [quota for quota in quotas if quota.emotion == emotion]
        kept = [one for quota in own for one in quota.kept]
        votes = [set(some) for one, some in panel.votes.items() if one.emotion == emotion]
        found[emotion] = {
            "passages": supply[emotion],
            "verified": len(votes),
            "confirmed": votes.count({"yes"}),
            "wanted": sum(quota.wanted for quota in own),
            "questions": len(kept),
            "passage_words": fmean(one.passage.words for one in kept) if kept else None,
            "question_words": fmean(len(one.question.split()) for one in kept) if kept else None,
            "writers": Counter(
                f"{one.writer.split('/')[-1]}{f', level {one.bloom_level}' * bool(one.bloom_level)}"
                for one in kept
            ),
        }
    return found
