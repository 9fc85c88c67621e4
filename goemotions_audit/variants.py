"""`build_variants`: the random and the context-absent sample, with and without added context."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets import Dataset, concatenate_datasets
from tqdm.auto import tqdm

from aura_qa.core.errors import InputError
from aura_qa.core.hashing import digest, seeded_random
from aura_qa.core.names import public_name
from aura_qa.data.labelled import as_labelled, label_problem
from aura_qa.models.judges import Judge, Judgement, RowJudge
from aura_qa.models.llm import LLM, LLMPool
from aura_qa.models.prompts import PromptSource
from goemotions_audit.additions import ADDED, Addition
from goemotions_audit.config_names import RS, llm_slug
from goemotions_audit.context import Writer, Writing, addition_columns, write_additions
from goemotions_audit.judging import (
    JudgeSource,
    choose_judge,
    context_of,
    is_planned,
    prepare_judge,
    verdict_columns,
)
from goemotions_audit.rows import Row, label_set, usable_indices, with_audit_columns

if TYPE_CHECKING:
    from goemotions_audit.builder import AuditSets

UNCHANGED = Addition(None, "original")
_DRY_RUN_ABSENT_SHARE = 0.5
_LEAST_BATCH = 32

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Auditor:
    """An LLM that writes context, and the judge that finds the rows which lack it."""

    slug: str
    llm: LLM
    judge: Judge


@dataclass(frozen=True)
class Plan:
    """A checked build that has made no call yet. `dataset` has the usable rows, in seeded order."""

    dataset: Dataset
    rows: list[Row]
    skipped: dict[str, int]
    auditors: list[Auditor]
    size: int
    writing: Writing
    controls: bool

    def settings(self) -> dict[str, Any]:
        """All but the data and the seed that decides the result."""
        return {
            "llms": {one.slug: one.llm.identity for one in self.auditors},
            "judges": {one.slug: one.judge.identity for one in self.auditors},
            "size": self.size,
            "samples": self.writing.samples,
            "temperature": self.writing.temperature_of(attempt=0),
            "audience": self.writing.audience,
            "controls": self.controls,
            "prompts": self.writing.templates(),
        }


@dataclass(frozen=True)
class Build:
    """`judged` has each row that a judge saw, once per LLM, whether or not a set took it."""

    configs: dict[str, Dataset]
    judged: Dataset
    judgements: dict[str, list[Judgement]]


def build_variants(
    dataset: Dataset,
    llm: Writer | Sequence[Writer],
    *,
    judge: JudgeSource | None = None,
    size: int | None = 1000,
    samples: int = 1,
    temperature: float | None = None,
    audience: str | None = None,
    controls: bool = True,
    prompts: PromptSource = None,
    judge_prompts: PromptSource = None,
    seed: int = 0,
    pool: LLMPool | None = None,
) -> AuditSets:
    """`rs`, and for each LLM `ca`, `cam`, `rsm`, `mm` and two controls, named like `gpt-4-cam`.

    Each LLM is its own judge unless `judge` names one. `NAME=MODEL` chooses the name in the
    configs. `size=None` takes the whole dataset. `add_context` describes the settings of writing.
    """
    # Late, since the report builds on this module.
    from goemotions_audit.build_report import build_results
    from goemotions_audit.builder import AuditSets

    writing = Writing(samples=samples, temperature=temperature, audience=audience, prompts=prompts)
    plan = plan_build(
        dataset,
        [llm] if isinstance(llm, str | Path | LLM) else llm,
        writing,
        judge=judge,
        size=size,
        controls=controls,
        judge_prompts=judge_prompts,
        seed=seed,
        pool=pool or LLMPool(),
    )
    if plan.skipped:
        _log.warning("Left out %d rows without a text or a label.", sum(plan.skipped.values()))
    build = run_build(plan)
    return AuditSets(build.configs, build_results(plan, build))


def plan_build(
    dataset: Dataset,
    llms: Sequence[Writer],
    writing: Writing,
    *,
    judge: JudgeSource | None,
    size: int | None,
    controls: bool,
    judge_prompts: PromptSource,
    seed: int,
    pool: LLMPool,
) -> Plan:
    if size is not None and size < 1:
        raise InputError(f"--size cannot be {size}; give 1 or more.")
    dataset = as_labelled(dataset)
    given = dataset.to_list()
    # By id and not by position, so that reordered or added rows leave the rest of a sample alone.
    order = sorted(usable_indices(given), key=lambda row: digest("audit", seed, given[row]["id"]))
    rows = [given[index] for index in order]
    writing.check(dataset, label_set(rows))

    def chosen(judge: JudgeSource) -> Judge:
        return choose_judge(judge, rows, pool=pool, prompts=judge_prompts, seed=seed)

    shared = chosen(judge) if judge else None
    auditors = [Auditor(slug, llm, shared or chosen(llm)) for slug, llm in _by_slug(llms, pool)]
    skipped = dict(Counter(filter(None, map(label_problem, given))))
    size = min(size or len(rows), len(rows))
    return Plan(dataset.select(order), rows, skipped, auditors, size, writing, controls)


def run_build(plan: Plan, journal: Path | None = None) -> Build:
    configs = {RS: _config(plan, range(plan.size), {}, None, [])}
    judged, by_slug = [], {}
    for number, auditor in enumerate(plan.auditors):
        if not number or auditor.judge is not plan.auditors[0].judge:
            judgements = _judge_until_full(prepare_judge(auditor.judge, plan.rows, journal), plan)
        by_slug[auditor.slug] = judgements
        configs |= _llm_configs(plan, auditor, judgements)
        count = len(judgements)
        columns = verdict_columns(plan.rows[:count], judgements, auditor.judge)
        columns["llm"] = [auditor.slug] * count
        judged.append(with_audit_columns(plan.dataset.select(range(count)), columns))
    return Build(configs, concatenate_datasets(judged), by_slug)


def _by_slug(llms: Sequence[Writer], pool: LLMPool) -> list[tuple[str, LLM]]:
    opened: dict[str, LLM] = {}
    for model in llms:
        named = re.fullmatch(r"([\w.-]+)=(.+)", model) if isinstance(model, str) else None
        llm = pool.open(named[2] if named else model)
        slug = llm_slug(named[1] if named else llm.name) or "llm"
        if slug in opened:
            raise InputError(f"Two LLMs would both be called {slug}; name one as NAME=MODEL.")
        opened[slug] = llm
    if not opened:
        raise InputError("No LLM is named; give one with --llm.")
    return list(opened.items())


def _judge_until_full(judge_rows: RowJudge, plan: Plan) -> list[Judgement]:
    """Judge rows in order until `size` lack context. The first batch is RS, which MM needs."""
    judgements: list[Judgement] = []
    absent = 0
    with tqdm(total=plan.size, desc="Finding rows that lack context", leave=False) as bar:
        while absent < plan.size and len(judgements) < len(plan.rows):
            start = len(judgements)
            stop = min(start + max(plan.size - absent, _LEAST_BATCH), len(plan.rows))
            judgements += judge_rows(range(start, stop))
            absent += sum(_is_absent(judgements[row], row) for row in range(start, stop))
            bar.update(min(absent, plan.size) - bar.n)
            if all(context_of(one) == "unknown" and not is_planned(one) for one in judgements):
                # Such a judge would otherwise be paid for the whole dataset.
                _log.warning("The judge says neither yes nor no, so CA is empty; use --judge.")
                break
    return judgements


def _is_absent(judgement: Judgement, row: int) -> bool:
    if is_planned(judgement):
        # A dry run has no verdicts, so its count of calls rests on a guess.
        return seeded_random(row).random() < _DRY_RUN_ABSENT_SHARE
    return context_of(judgement) == "absent"


def _llm_configs(plan: Plan, auditor: Auditor, judgements: list[Judgement]) -> dict[str, Dataset]:
    sample = range(plan.size)
    absent = [row for row, one in enumerate(judgements) if _is_absent(one, row)][: plan.size]
    labels = label_set(plan.rows)

    def write(indices: Sequence[int], *, blind: bool = False) -> dict[int, list[Addition]]:
        rows = [plan.rows[index] for index in indices]
        written = write_additions(rows, auditor.llm, plan.writing, labels, blind=blind)
        return dict(zip(indices, written, strict=True))

    added = write(sorted({*sample, *absent}))
    # Unchanged rows repeat too, or several samples would weigh the context-absent rows more.
    mixed = {row: [UNCHANGED] * plan.writing.samples for row in sample}
    mixed |= {row: added[row] for row in absent}
    sets = {
        "ca": (absent, {}),
        "cam": (absent, added),
        "rsm": (sample, added),
        "mm": (sample, mixed),
    }
    if plan.controls:
        # Only where CAM has context, or the comparison would measure how often writing fails.
        changed = {row: [x.status in (ADDED, "planned") for x in added[row]] for row in absent}
        drawn = write([row for row in absent if any(changed[row])], blind=True)
        blind = {
            row: [drawn[row][at] if flag else UNCHANGED for at, flag in enumerate(flags)]
            for row, flags in changed.items()
        }
        sets |= {"cam-alone": (absent, added), "cam-blind": (absent, blind)}
    return {
        f"{auditor.slug}-{kind}": _config(
            plan, indices, additions, auditor, judgements, alone=kind == "cam-alone"
        )
        for kind, (indices, additions) in sets.items()
    }


def _config(
    plan: Plan,
    indices: Sequence[int],
    additions: dict[int, list[Addition]],
    auditor: Auditor | None,
    judgements: Sequence[Judgement],
    *,
    alone: bool = False,
) -> Dataset:
    drawn = [additions.get(index, [UNCHANGED]) for index in indices]
    repeated = [index for index, samples in zip(indices, drawn, strict=True) for _ in samples]
    model = public_name(auditor.llm.name) if auditor and additions else None
    columns = addition_columns([plan.rows[index] for index in indices], drawn, model, alone=alone)
    columns |= verdict_columns(
        [plan.rows[index] for index in repeated],
        [judgements[index] if auditor else None for index in repeated],
        auditor.judge if auditor else None,
    )
    return with_audit_columns(plan.dataset.select(repeated), columns)
