"""The report of a geometry study."""

from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any

from aura_qa.core.report import Plot, Report, Table
from aura_qa.data.qa import describe_counts
from aura_qa.geometry.analysis import LEAST_GROUPS
from aura_qa.geometry.plots import difference_plot, effect_plot, feature_auc_plot
from aura_qa.geometry.prediction import FOLDS, GEOMETRY
from aura_qa.reading.floors import CORRECT_FROM

_FOLD_NOTE = (
    f"{FOLDS} stratified folds that keep groups whole; 95% intervals resample groups. Geometry is "
    "above a baseline when the whole interval of its lead is above zero."
)

Metrics = Mapping[str, Any]
# A sentence for the summary, or a block of evidence.
Finding = str | Table | Plot


def geometry_report(metrics: Metrics, model: str) -> Report:
    findings = [*_correctness(metrics["correctness"]), *_emotion(metrics), *_coverage(metrics)]
    return Report(
        f"Attention geometry of {model}",
        [finding for finding in findings if isinstance(finding, str)],
        [finding for finding in findings if not isinstance(finding, str)],
    )


def _correctness(analysis: Metrics) -> Iterator[Finding]:
    if "skipped" in analysis:
        yield analysis["skipped"]
        return
    score, per_score = analysis["score"], analysis["per_score"]
    found = per_score[score]
    if "skipped" in found:
        yield found["skipped"]
    else:
        verdict = _verdict(found)
        if found["floor"]:
            verdict = f"No verdict is given, as {score} is at its floor: {found['floor']}."
        yield (
            f"Attention geometry tells right answers from wrong ones, by {score}, with a ROC-AUC "
            f"of {_interval(found['scores'][GEOMETRY])} on {_size(found)}. {verdict}"
        )
        yield _comparison_table(f"Predicting {score}", "ROC-AUC", found)
        yield feature_auc_plot(found, score)
    if score != "exact_match" and (floor := per_score["exact_match"]["floor"]):
        yield f"exact_match is at its floor ({floor}), so it carries no verdict."
    yield Table(
        "Each score of correctness",
        ("Score", "Right", "ROC-AUC", "Best baseline", "Remark"),
        [_score_row(name, one) for name, one in per_score.items()],
        f"By f1, an answer is right from {CORRECT_FROM}. --score chooses the one for the verdict.",
    )


def _score_row(score: str, found: Metrics) -> tuple[object, ...]:
    share = f"{found['share_correct']:.1%}"
    if "skipped" in found:
        return score, share, None, None, "Too few groups with right or wrong answers."
    best = max(found["leads"], key=lambda name: found["scores"][name]["mean"])
    baseline = f"{found['scores'][best]['mean']:.2f} ({best})"
    remark = f"At its floor: {found['floor']}." if found["floor"] else _verdict(found)
    return score, share, _interval(found["scores"][GEOMETRY]), baseline, remark


def _emotion(metrics: Metrics) -> Iterator[Finding]:
    analysis = metrics["emotion"]
    if "skipped" in analysis:
        yield analysis["skipped"]
        return
    forest = analysis["forest"]
    yield (
        f"It tells {len(analysis['counts'])} emotions apart with a macro-F1 of "
        f"{_interval(forest['scores'][GEOMETRY])} on {_size(forest)}. {_verdict(forest)}"
    )
    yield _comparison_table("Predicting emotion", "Macro-F1", forest)
    if "cohens_d_without_sarcasm" in analysis:
        yield effect_plot(analysis["cohens_d_without_sarcasm"], "Effect sizes without sarcasm", 4)
        yield effect_plot(analysis["cohens_d"], "Effect sizes with sarcasm", 7)
    else:
        yield effect_plot(analysis["cohens_d"], "Effect sizes", 4)
    yield difference_plot(analysis["maps"]["mean"])
    if repeats := [pair["correlation"] for pair in analysis["maps"]["replication"]]:
        yield (
            f"Between two halves of the passages, the difference maps correlate at "
            f"{median(repeats):.2f} (the median pair of emotions); noise gives 0, and a pattern "
            "that repeats exactly gives 1."
        )
    yield Table("Rows per emotion", ("Emotion", "Rows"), list(analysis["counts"].items()))
    if analysis["left_out"]:
        yield f"Left out for having under {LEAST_GROUPS} groups: {', '.join(analysis['left_out'])}."


def _coverage(metrics: Metrics) -> Iterator[str]:
    if made := metrics["variant_rows"]:
        yield (
            f"Passages without an emotion got {made:,} tone variants from the framing rewriter, "
            "which sets stock phrases around intact sentences and does not paraphrase."
        )
    yield (
        f"Features were measured on {metrics['measured']:,} rows. The focus features need the "
        f"answer's place, which is known in {metrics['answer_coverage']:.1%} of them."
    )
    if metrics["not_measured"]:
        yield f"Not measured: {describe_counts(metrics['not_measured'])}."
    if metrics["reading"] and metrics["reading"]["skipped"]:
        yield f"Not scored: {describe_counts(metrics['reading']['skipped'])}."


def _verdict(found: Metrics) -> str:
    unbeaten = [name for name in found["leads"] if name not in found["above"]]
    if not unbeaten:
        return "That is above every baseline."
    if not found["above"]:
        return "That is not above any baseline."
    return (
        f"That is above {_listed(found['above'], 'and')}, but not above {_listed(unbeaten, 'or')}."
    )


def _listed(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _comparison_table(title: str, measure: str, found: Metrics) -> Table:
    accuracy = found.get("accuracy")
    rows = [
        (
            name,
            _interval(estimate),
            *([accuracy[name]] if accuracy else []),
            _interval(found["leads"][name], "+.2f") if name in found["leads"] else None,
        )
        for name, estimate in found["scores"].items()
    ]
    header = ("From", measure, *(["Accuracy"] if accuracy else []), "Geometry's lead")
    return Table(title, header, rows, _FOLD_NOTE)


def _interval(estimate: Metrics, form: str = ".2f") -> str:
    return f"{estimate['mean']:{form}} ({estimate['low']:{form}} to {estimate['high']:{form}})"


def _size(found: Metrics) -> str:
    return f"{found['rows']:,} rows in {found['groups']:,} groups"
