"""What a build gave, as figures and as a report."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from aura_qa.core.names import public_name
from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import format_percent
from aura_qa.data.qa import describe_counts
from goemotions_audit.additions import ADDED
from goemotions_audit.config_names import KINDS, RS, split_config
from goemotions_audit.judging import absent_share, context_of, verdicts_by_label
from goemotions_audit.rows import Row, label_set
from goemotions_audit.variants import UNCHANGED, Auditor, Build, Plan
from goemotions_audit.word_analysis import ORDERS, SIDES, word_analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXAMPLES = 12
_PLOTTED_LABELS = 40

Results = Mapping[str, Any]


def build_results(plan: Plan, build: Build) -> dict[str, Any]:
    rows = {name: config.to_list() for name, config in build.configs.items()}
    return {
        "source_rows": len(plan.rows),
        "skipped": plan.skipped,
        "size": plan.size,
        "writing": {name: plan.settings()[name] for name in ("samples", "temperature", "audience")},
        "label_set": label_set(plan.rows),
        "configs": {name: _config_results(name, some) for name, some in rows.items()},
        "llms": {one.slug: _llm_results(plan, build, one, rows) for one in plan.auditors},
    }


def _config_results(name: str, rows: Sequence[Row]) -> dict[str, Any]:
    llm, kind = split_config(name)
    return {
        "rows": len(rows),
        "llm": llm,
        "kind": kind,
        "statuses": Counter(row["status"] for row in rows),
        "labels": Counter(label for row in rows for label in row["labels"]),
    }


def _llm_results(
    plan: Plan, build: Build, auditor: Auditor, rows: Mapping[str, Sequence[Row]]
) -> dict[str, Any]:
    slug, judgements = auditor.slug, build.judgements[auditor.slug]
    contexts = list(map(context_of, judgements))
    written = {
        (row["id"], row["sample"]): row for row in (*rows[f"{slug}-cam"], *rows[f"{slug}-rsm"])
    }
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    for row in written.values():
        for label in row["labels"]:
            statuses[label][row["status"]] += 1
    return {
        "model": public_name(auditor.llm.name),
        "judge": public_name(auditor.judge.name),
        "judged": Counter(contexts),
        # On RS alone: judging stops at a count of absent rows, which would bias a share of all.
        "absent_share": absent_share(plan.rows[: plan.size], contexts[: plan.size]),
        "verdicts_by_label": verdicts_by_label(judgements),
        "written": Counter(row["status"] for row in written.values()),
        "written_by_label": dict(sorted(statuses.items())),
        "words": word_analysis(rows[f"{slug}-cam"]),
    }


def findings(results: Results) -> list[str]:
    lines = [line for slug in results["llms"] for line in _llm_summary(results, slug)]
    if results["skipped"]:
        lines.append(f"Rows left out: {describe_counts(results['skipped'])}.")
    return lines


def sets_table(results: Results) -> Table:
    sets = [
        (
            name,
            part["rows"],
            part["statuses"][ADDED],
            sum(_failures(part["statuses"]).values()),
            KINDS[part["kind"]],
        )
        for name, part in results["configs"].items()
    ]
    note = "A row whose writing failed keeps its original text, so paired sets hold the same rows."
    return Table("Sets", ("Config", "Rows", "Added", "Failed", "Holds"), sets, note)


def build_report(results: Results, build: Build) -> Report:
    warning = "Added context is written from the gold labels: train on it, never test on it."
    blocks: list[Table | Plot] = [sets_table(results), distribution_plot(results)]
    for slug, part in results["llms"].items():
        examples = [
            (row["original_text"], row["addition"], ", ".join(row["labels"]))
            for row in build.configs[f"{slug}-cam"].to_list()
            if row["addition"]
        ]
        header = ("Text", "Added context", "Labels")
        blocks += [
            Table(f"Random examples from {slug}", header, examples[:_EXAMPLES]),
            *_word_tables(slug, part["words"]),
            _label_table(slug, part),
        ]
    return Report("Context audit", [*findings(results), warning], blocks)


def _failures(statuses: Mapping[str, int]) -> dict[str, int]:
    return {name: n for name, n in statuses.items() if name not in (ADDED, UNCHANGED.status)}


def _llm_summary(results: Results, slug: str) -> list[str]:
    part, found = results["llms"][slug], results["configs"][f"{slug}-ca"]["rows"]
    lines = []
    if share := part["absent_share"]:
        lines.append(
            f"{part['judge']} finds context lacking in {format_percent(share)} percent of "
            f"{results['size']:,} random rows."
        )
    if unknown := part["judged"]["unknown"]:
        lines.append(f"{part['judge']} gave no verdict on {unknown:,} rows, which stay out of CA.")
    if found < results["size"] < results["source_rows"]:
        lines.append(
            f"Only {found:,} of {part['judged'].total():,} judged rows lack it, so CA is short."
        )
    failed = _failures(part["written"])
    lines.append(
        f"{part['model']} wrote {part['written'][ADDED]:,} of {part['written'].total():,} additions"
        + (f"; failed after retries: {describe_counts(failed)}." if failed else ".")
    )
    return lines


def distribution_plot(results: Results) -> Plot:
    sets = {name: one for name, one in results["configs"].items() if one["kind"] in (RS, "ca")}
    totals = sum((one["labels"] for one in sets.values()), Counter[str]())
    labels = [label for label, _ in totals.most_common(_PLOTTED_LABELS)]

    def draw(figure: Figure) -> None:
        axes, width = figure.subplots(), 0.8 / len(sets)
        for number, (name, one) in enumerate(sets.items()):
            places = [place - 0.4 + (number + 0.5) * width for place in range(len(labels))]
            axes.bar(places, [one["labels"][label] for label in labels], width, label=name)
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_ylabel("Rows")
        axes.legend()

    note = "The random sample beside the rows that lack context."
    if len(totals) > len(labels):
        note += f" These are the {len(labels)} commonest of {len(totals):,} labels."
    return Plot("Label distribution", draw, note, (9, 3.5))


def _word_tables(slug: str, analysis: Results) -> list[Table]:
    def listed(part: Results, side: str) -> str:
        return ", ".join(f"{word} {share:.1%}" for word, share in part["top_words"][side])

    parts = [("all labels", analysis), *analysis["per_label"].items()]
    return [
        Table(
            f"Variety of {slug}'s context",
            ("Measure", "Originals", "Additions"),
            [(f"Distinct-{n}", *analysis[f"distinct_{n}"].values()) for n in ORDERS],
            "The share of n-grams in CAM that are distinct, on equally many from either side. "
            "Lower is more repetitive.",
        ),
        Table(
            f"Commonest words in {slug}'s context",
            ("Label", "Rows", "Originals", "Additions"),
            [(name, one["rows"], *(listed(one, side) for side in SIDES)) for name, one in parts],
            "Each word's share of the words in CAM, without stop words and contractions.",
        ),
    ]


def _label_table(slug: str, part: Results) -> Table:
    rows = []
    for label, verdicts in part["verdicts_by_label"].items():
        written = part["written_by_label"].get(label, Counter())
        failed = describe_counts(_failures(written))
        rows.append((label, describe_counts(verdicts), written[ADDED], failed or None))
    header = ("Label", "Verdicts", "Added", "Failed")
    return Table(f"Verdicts and writing by label for {slug}", header, rows)
