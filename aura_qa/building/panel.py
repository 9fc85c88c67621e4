"""The models that must all confirm a passage's emotion."""

from collections.abc import Mapping, Sequence

from aura_qa.building.passages import Passage
from aura_qa.core.emotions import EMOTIONS
from aura_qa.models.chat_judge import ChatJudge
from aura_qa.models.judges import Judge, Verdict, load_judge
from aura_qa.models.llm import LLMPool


class Panel:
    """`votes` has each member's verdict on every passage that it was asked about."""

    def __init__(self, names: Sequence[str], pool: LLMPool, prompts: Mapping[str, str]) -> None:
        own = {"label": prompts["verify"], "neutral": prompts["verify_neutral"], "system": ""}
        judges = (load_judge(name, pool) for name in dict.fromkeys(names))
        self.judges: list[Judge] = [
            ChatJudge(one.llm, prompts=own) if isinstance(one, ChatJudge) else one for one in judges
        ]
        self.votes: dict[Passage, list[Verdict]] = {}

    def confirmed(self, passages: Sequence[Passage]) -> list[bool]:
        new = [one for one in dict.fromkeys(passages) if one not in self.votes]
        texts, labels = [one.text for one in new], [[one.emotion] for one in new]
        found = [judge.prepare(texts, labels, EMOTIONS)(range(len(new))) for judge in self.judges]
        for passage, *judgements in zip(new, *found, strict=True):
            self.votes[passage] = [one.verdicts[passage.emotion] for one in judgements]
        return [set(self.votes[one]) == {"yes"} for one in passages]
