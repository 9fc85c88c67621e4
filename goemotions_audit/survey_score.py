"""Whether people find the label better expressed in CAM than in CA."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median, stdev
from typing import TYPE_CHECKING, Any

from datasets import Dataset
from scikit_posthocs import posthoc_dunn
from scipy.stats import kruskal

from aura_qa.core.errors import InputError
from aura_qa.core.report import Plot, Report, Table
from aura_qa.core.statistics import Estimate, grouped_mean
from aura_qa.core.survey_answers import Records, read_answers
from aura_qa.core.survey_forms import ITEM
from aura_qa.data.qa import describe_counts
from goemotions_audit.rows import Row
from goemotions_audit.survey_export import FORM, RATING, VERSIONS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALPHA = 0.05

Results = Mapping[str, Any]


def read_ratings(items: Dataset, files: Mapping[str, Records]) -> tuple[Dataset, dict[str, int]]:
    """A row per usable rating, and how many were left out for which reason."""
    key = {item[ITEM]: item for item in items.to_list()}
    answers, left_out = read_answers(files, FORM, key)
    rows = [
        key[one.item] | {"rater": one.rater, "rating": int(one.values[RATING.name])}
        for one in answers
    ]
    # The files do not tell which version was seen first, so neither rating is between subjects.
    seen = Counter((row["rater"], row["id"]) for row in rows)
    kept = [row for row in rows if seen[row["rater"], row["id"]] == 1]
    left_out["by_raters_who_saw_both_versions"] = len(rows) - len(kept)
    if not kept:
        raise InputError("Every rater saw both versions of each text; give each rater one arm.")
    return Dataset.from_list(kept), dict(+left_out)


def survey_statistics(rows: Sequence[Row], seed: int = 0) -> dict[str, Any]:
    """Descriptors per emotion and version, Kruskal-Wallis over those groups, and Dunn's test."""
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["label"]):
        groups[row["label"], row["version"]].append(row["rating"])
    samples = list(groups.values())
    testable = len(rows) > len(groups) > 1 and len({row["rating"] for row in rows}) > 1
    dunn = posthoc_dunn(samples, p_adjust="fdr_bh").to_numpy() if testable else None
    place = {group: number for number, group in enumerate(groups)}
    per_emotion = {}
    for label in dict.fromkeys(label for label, _ in groups):
        pair = tuple(place.get((label, version)) for version in VERSIONS)
        per_emotion[label] = {
            **{version: _describe(groups.get((label, version), [])) for version in VERSIONS},
            "dunn_p": None if dunn is None or None in pair else float(dunn[pair]),
        }
    return {
        "ratings": len(rows),
        "raters": len({row["rater"] for row in rows}),
        "gain": _gain(rows, seed),
        "kruskal_wallis": _kruskal_wallis(samples) if testable else None,
        "per_emotion": per_emotion,
    }


def _describe(ratings: Sequence[int]) -> dict[str, float | None]:
    return {
        "n": len(ratings),
        "mean": fmean(ratings) if ratings else None,
        "sd": stdev(ratings) if len(ratings) > 1 else None,
        "median": median(ratings) if ratings else None,
    }


def _kruskal_wallis(samples: Sequence[Sequence[int]]) -> dict[str, float]:
    statistic, p = map(float, kruskal(*samples))
    k, n = len(samples), sum(map(len, samples))
    return {"h": statistic, "p": p, "groups": k, "eta_squared": (statistic - k + 1) / (n - k)}


def _gain(rows: Sequence[Row], seed: int) -> Estimate | None:
    """CAM's mean rating less CA's, by text: the tests count ratings of one text as independent."""
    ratings = defaultdict(list)
    for row in rows:
        ratings[row["id"], row["version"]].append(row["rating"])
    texts = sorted(id_ for id_, version in ratings if version == "cam" and (id_, "ca") in ratings)
    gains = [fmean(ratings[id_, "cam"]) - fmean(ratings[id_, "ca"]) for id_ in texts]
    return grouped_mean(gains, texts, seed=seed) if texts else None


def score_report(results: Results) -> Report:
    header = ["Emotion"]
    for title in ("Ratings", "Mean", "SD", "Median"):
        header += [f"{title} CA", "CAM"]
    forms = {"n": ",", "mean": ".2f", "sd": ".2f", "median": "g"}
    rows = [
        [
            label,
            *(
                None if part[version][name] is None else format(part[version][name], form)
                for name, form in forms.items()
                for version in VERSIONS
            ),
            None if part["dunn_p"] is None else _format_p(part["dunn_p"]),
        ]
        for label, part in results["per_emotion"].items()
    ]
    note = (
        f"{RATING.describe_choices()}. p is that of Dunn's two-sided test of CA against CAM, "
        "adjusted by Benjamini-Hochberg over all pairs of groups."
    )
    table = Table("Ratings by emotion", [*header, "p"], rows, note)
    return Report("Survey results", _summary(results), [table, _mean_plot(results["per_emotion"])])


def _summary(results: Results) -> list[str]:
    lines = [f"{results['ratings']:,} ratings by {results['raters']:,} raters."]
    if results["left_out"]:
        lines.append(f"Ratings left out: {describe_counts(results['left_out'])}.")
    if not (gain := results["gain"]):
        lines.append("No text is rated in both versions; collect sheets of both arms.")
    elif gain["low"] is not None:
        lines.append(
            f"Context changes a text's mean rating by {gain['mean']:+.2f} (95% interval "
            f"{gain['low']:+.2f} to {gain['high']:+.2f}, resampling texts)."
        )
    if not (test := results["kruskal_wallis"]):
        return [*lines, "The ratings are too few or too alike to test."]
    lines.append(
        f"Kruskal-Wallis over {test['groups']} groups: H {test['h']:.1f}, "
        f"p {_format_p(test['p'])}, eta squared {test['eta_squared']:.3f}."
    )
    differing = [
        f"{label} ({'higher' if part['cam']['mean'] > part['ca']['mean'] else 'lower'})"
        for label, part in results["per_emotion"].items()
        if part["dunn_p"] is not None and max(part["dunn_p"], test["p"]) < _ALPHA
    ]
    return [
        *lines,
        f"At p < {_ALPHA}, CAM differs from CA for {', '.join(differing) or 'no emotion'}.",
    ]


def _format_p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _mean_plot(per_emotion: Results) -> Plot:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for version, marker in zip(VERSIONS, "os", strict=True):
            means = [part[version]["mean"] or float("nan") for part in per_emotion.values()]
            axes.plot(range(len(means)), means, marker, label=version.upper())
        axes.set_xticks(range(len(per_emotion)), list(per_emotion), rotation=30, ha="right")
        axes.set(ylabel="Mean rating", ylim=(0.8, 5.2))
        figure.legend(loc="outside upper right", ncols=len(VERSIONS))

    return Plot("Mean rating without and with context", draw)
