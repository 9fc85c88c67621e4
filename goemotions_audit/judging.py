"""Choosing a judge, and what its verdicts say about a row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from aura_qa.core.names import public_name
from aura_qa.core.statistics import Estimate, grouped_mean
from aura_qa.models.judges import Judge, Judgement, RowJudge, load_judge
from aura_qa.models.llm import LLM, LLMPool
from aura_qa.models.prompts import PromptSource
from goemotions_audit.rows import Row, label_set, require_named_labels

type JudgeSource = str | Path | LLM | Judge
Context = Literal["present", "absent", "unknown"]

OUT_OF_FOLD = "out-of-fold"
NLI_MODEL = "facebook/bart-large-mnli"


def choose_judge(
    judge: JudgeSource | None,
    rows: Sequence[Row],
    *,
    pool: LLMPool | None = None,
    prompts: PromptSource = None,
    seed: int = 0,
) -> Judge:
    """The named judge. With none, out-of-fold classifiers if the rows suffice, else NLI."""
    if judge is None or judge == OUT_OF_FOLD:
        # Late, so that a server's user does not wait for torch.
        from goemotions_audit.out_of_fold import OutOfFoldJudge, has_enough_rows

        if judge or has_enough_rows([row["labels"] for row in rows]):
            return OutOfFoldJudge(seed=seed)
    if judge is None or isinstance(judge, str | Path | LLM):
        require_named_labels(label_set(rows))
    return load_judge(judge or NLI_MODEL, pool, prompts=prompts)


def prepare_judge(judge: Judge, rows: Sequence[Row], journal: Path | None) -> RowJudge:
    """`journal` keeps the out-of-fold judge's progress. The others have the reply cache."""
    if journal and judge.name == OUT_OF_FOLD:
        from goemotions_audit.out_of_fold import OutOfFoldJudge

        judge = replace(judge, journal=journal) if isinstance(judge, OutOfFoldJudge) else judge
    texts, labels = [row["text"] for row in rows], [row["labels"] for row in rows]
    return judge.prepare(texts, labels, label_set(rows))


def context_of(judgement: Judgement) -> Context:
    """One no makes the context absent. A reply that is neither yes nor no never counts as no."""
    verdicts = set(judgement.verdicts.values())
    return "absent" if "no" in verdicts else "present" if verdicts == {"yes"} else "unknown"


def is_planned(judgement: Judgement) -> bool:
    """Whether a dry run counted the row's calls in place of making them."""
    return "planned" in judgement.failures.values()


def absent_share(rows: Sequence[Row], contexts: Sequence[Context | None]) -> Estimate | None:
    """Of the rows with a verdict, the share that lacks context."""
    known = [
        (row, one) for row, one in zip(rows, contexts, strict=True) if one in ("present", "absent")
    ]
    groups = [row.get("group", row["id"]) for row, _ in known]
    return grouped_mean([one == "absent" for _, one in known], groups) if known else None


def verdict_columns(
    rows: Sequence[Row], judgements: Sequence[Judgement | None], judge: Judge | None
) -> dict[str, list[Any]]:
    """`verdicts` and `support` run parallel to `labels`. A row that was not judged has nulls."""
    pairs = list(zip(rows, judgements, strict=True))
    return {
        "context": [one and context_of(one) for one in judgements],
        "verdicts": [one and [one.verdicts[name] for name in row["labels"]] for row, one in pairs],
        "support": [one and [one.support[name] for name in row["labels"]] for row, one in pairs],
        "judge": [judge and public_name(judge.name)] * len(rows),
    }


def verdicts_by_label(judgements: Iterable[Judgement]) -> dict[str, Counter[str]]:
    """Each label's count of yes, no and unknown. A bad reply is counted under its own status."""
    counts: dict[str, Counter[str]] = defaultdict(lambda: Counter(yes=0, no=0))
    for judgement in judgements:
        for label, verdict in judgement.verdicts.items():
            counts[label][judgement.failures.get(label, verdict)] += 1
    return dict(sorted(counts.items()))
