"""Judges: does a text support its gold labels?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from aura_qa.models.llm import LLM, LLMPool, is_remote, open_llm
from aura_qa.models.replies import Status, Vote
from aura_qa.models.replies import Verdict as Verdict


@dataclass(frozen=True)
class Judgement:
    """One row's result, by gold label.

    `support` is the probability that the text conveys the label, or None if the judge gave none.
    `suggested` is the label that fits best, which may be a gold one. `failures` has the status of
    each reply that was bad or, in a dry run, `planned`; those labels' verdicts are `unknown`.
    """

    support: Mapping[str, float | None]
    verdicts: Mapping[str, Verdict]
    suggested: str | None = None
    failures: Mapping[str, Status] = field(default_factory=dict)


class RowJudge(Protocol):
    def __call__(self, rows: Sequence[int], /, *, suggest: bool = False) -> list[Judgement]:
        """Judge the rows with these indices. A row's result does not depend on the other indices.

        Suggestions can cost far more than verdicts, so they are owed only with `suggest`.
        """


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that decides its judgements, as JSON for a run's settings."""

    def prepare(
        self, texts: Sequence[str], labels: Sequence[Sequence[str]], label_set: Sequence[str]
    ) -> RowJudge:
        """Take all rows, and fit or calibrate on them if need be. Rows are judged on demand."""


def load_judge(
    judge: str | Path | LLM | Judge,
    pool: LLMPool | None = None,
    *,
    prompts: str | Path | Mapping[str, str] | None = None,
) -> Judge:
    """An NLI judge if the model's config has an entailment label, else a chat judge.

    `prompts` replaces some or all of the judge's prompts: a mapping, or a YAML file of one.
    """
    # Late, since both judges build on this module.
    from aura_qa.models.chat_judge import ChatJudge

    if not isinstance(judge, str | Path | LLM):
        return judge
    if not isinstance(judge, LLM) and not is_remote(judge):
        from aura_qa.models.nli_judge import NLIJudge, is_nli_model

        if is_nli_model(str(judge)):
            return NLIJudge(str(judge), pool, prompts=prompts)
    return ChatJudge(open_llm(judge, pool), prompts=prompts)


def judgement_from_votes(votes: Mapping[str, Vote], suggested: str | None) -> Judgement:
    return Judgement(
        {label: vote.probability for label, vote in votes.items()},
        {label: vote.verdict for label, vote in votes.items()},
        suggested,
        {label: vote.status for label, vote in votes.items() if vote.status != "ok"},
    )


def is_neutral(label: str) -> bool:
    """Whether the label stands for no emotion, which needs a question of its own."""
    return label.lower().replace("_", " ") in ("neutral", "no emotion")
