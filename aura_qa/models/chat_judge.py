"""The judge that asks a chat model, once for each gold label."""

import re
from collections.abc import Sequence
from typing import Any

from aura_qa.models.judges import Judgement, RowJudge, is_neutral, judgement_from_votes
from aura_qa.models.llm import LLM
from aura_qa.models.prompts import PromptSource, fill, load_prompts
from aura_qa.models.replies import Request

# The label comes before the text, so that a local model reads each question once for all rows.
PROMPTS = {
    "system": "You read short texts that people have written and say what they convey.",
    "label": "Would a reader who knows nothing else about it find that this text clearly conveys "
    "{label}? Answer yes or no.\n\nText: {text}",
    "neutral": "Would a reader who knows nothing else about it find that this text is neutral and "
    "conveys no particular emotion? Answer yes or no.\n\nText: {text}",
    "suggest": "Which one of these labels fits the text best: {labels}? Answer with the label "
    "alone.\n\nText: {text}",
}
_ANSWER_TOKENS = 16


class ChatJudge:
    def __init__(self, llm: LLM, *, prompts: PromptSource = None) -> None:
        self.llm, self.name = llm, llm.name
        self.prompts = load_prompts(PROMPTS, prompts)
        self.identity: dict[str, Any] = llm.identity | {"prompts": self.prompts}

    def question(self, text: str, label: str) -> Request:
        return self._request("neutral" if is_neutral(label) else "label", text=text, label=label)

    def prepare(
        self, texts: Sequence[str], labels: Sequence[Sequence[str]], label_set: Sequence[str]
    ) -> RowJudge:
        def judge_rows(rows: Sequence[int], /, *, suggest: bool = False) -> list[Judgement]:
            questions = [self.question(texts[row], label) for row in rows for label in labels[row]]
            votes = iter(self.llm.ask_yes_no(questions))
            chosen = [texts[row] for row in rows]
            suggestions = self._suggest(chosen, label_set) if suggest else [None] * len(rows)
            return [
                judgement_from_votes({label: next(votes) for label in labels[row]}, suggested)
                for row, suggested in zip(rows, suggestions, strict=True)
            ]

        return judge_rows

    def _suggest(self, texts: Sequence[str], label_set: Sequence[str]) -> list[str | None]:
        listed = ", ".join(label_set)
        requests = [self._request("suggest", text=text, labels=listed) for text in texts]
        replies = self.llm.complete(requests, description="Suggesting labels")
        return [_named_label(reply.text or "", label_set) for reply in replies]

    def _request(self, prompt: str, **values: str) -> Request:
        return Request(fill(self.prompts[prompt], **values), self.prompts["system"], _ANSWER_TOKENS)


def _named_label(reply: str, label_set: Sequence[str]) -> str | None:
    """The one label that a reply names. Longer ones go first: `very sad` does not name `sad`."""
    by_name = {label.lower(): label for label in label_set}
    names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    named = set(re.findall(rf"(?<!\w)(?:{names})(?!\w)", reply.lower()))
    return by_name.get(named.pop()) if len(named) == 1 else None
