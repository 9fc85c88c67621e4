"""People's verdicts on a build beside the models': the paper's Tables 2, 6 and 7."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from datasets import Dataset

from aura_qa.building.agreement import (
    krippendorff_alpha,
    majority,
    pairwise_agreement,
    share,
    unanimity,
)
from aura_qa.building.survey_export import CRITERIA, FORMS, Row
from aura_qa.core.report import Report, Table
from aura_qa.core.survey_answers import Records, read_answers
from aura_qa.core.survey_forms import ITEM
from aura_qa.data.qa import describe_counts
from aura_qa.metrics.answers import answer_words

ALL = "all"
_AGREEMENT = {
    "unanimity": unanimity,
    "pairwise": pairwise_agreement,
    "alpha": krippendorff_alpha,
}
_QUALITIES = ("valid", *CRITERIA, "answer_match")


def rated_items(key: Dataset, files: Mapping[str, Records]) -> tuple[Dataset, Counter[str]]:
    """The key's items that someone rated, each with a list of `ratings`, and what was left out."""
    items = {row[ITEM]: row for row in key.to_list()}
    by_form: dict[str, dict[str, Records]] = defaultdict(dict)
    for name, records in files.items():
        columns = {column.strip().lower() for column in records[0]}
        by_form["questions" if {"question", "input.question_1"} & columns else "emotions"][name] = (
            records
        )
    ratings, left_out = defaultdict(list), Counter[str]()
    unasked = {question.name: "" for form in FORMS.values() for question in form.questions}
    for form, own in by_form.items():
        names = {name for name, item in items.items() if item["form"] == form}
        answers, dropped = read_answers(own, FORMS[form], names)
        left_out += dropped
        for answer in answers:
            ratings[answer.item].append({"rater": answer.rater, **unasked, **answer.values})
    rows = [item | {"ratings": ratings[name]} for name, item in items.items() if name in ratings]
    return Dataset.from_list(rows), left_out


def survey_statistics(rows: Sequence[Row]) -> dict[str, Any]:
    passages, questions = ([row for row in rows if row["form"] == form] for form in FORMS)
    return {
        "emotions": _by_emotion(passages, _passage_agreement),
        "questions": {
            name: _by_emotion([x for x in questions if x["accepted"] == accepted], _quality)
            for name, accepted in (("filtered out", False), ("retained", True))
        },
        "criteria": {name: _human_agreement(questions, name) for name in CRITERIA if questions},
        "single_ratings": sum(len(row["ratings"]) == 1 for row in rows),
    }


def _by_emotion(rows: Sequence[Row], measure: Callable[[Sequence[Row]], Any]) -> dict[str, Any]:
    names = sorted({row["emotion"] for row in rows})
    parts = {name: [row for row in rows if row["emotion"] == name] for name in names}
    return {name: measure(part) for name, part in (*parts.items(), (ALL, rows)) if part}


def _said_yes(row: Row, question: str) -> list[bool]:
    return [rating[question] == "yes" for rating in row["ratings"]]


def _human_agreement(rows: Sequence[Row], question: str) -> dict[str, float | None]:
    votes = [_said_yes(row, question) for row in rows]
    return {name: measure(votes) for name, measure in _AGREEMENT.items()}


def _passage_agreement(rows: Sequence[Row]) -> dict[str, Any]:
    models = [[vote == "yes" for vote in row["votes"] if vote != "unknown"] for row in rows]
    sides = zip(
        map(majority, models), (majority(_said_yes(x, "dominant")) for x in rows), strict=True
    )
    agree = [None if None in pair else pair[0] == pair[1] for pair in sides]
    return {
        "items": len(rows),
        "llm_human": share(agree),
        "llm_human_when_unanimous": share(
            one for one, votes in zip(agree, models, strict=True) if len(set(votes)) == 1
        ),
        "llm_llm": unanimity(models),
        **_human_agreement(rows, "dominant"),
    }


def _quality(rows: Sequence[Row]) -> dict[str, Any]:
    verdicts = [{name: bool(majority(_said_yes(row, name))) for name in CRITERIA} for row in rows]
    for row, verdict in zip(rows, verdicts, strict=True):
        gold = set(answer_words(row["answer"]))
        matches = [set(answer_words(rating["reply"])) == gold for rating in row["ratings"]]
        verdict |= {"valid": all(verdict.values()), "answer_match": bool(majority(matches))}
    return {"items": len(rows), **{name: share(x[name] for x in verdicts) for name in _QUALITIES}}


def score_report(results: Mapping[str, Any]) -> Report:
    summary, tables = [], []
    human = ("People unanimous", "People pairwise", "Krippendorff's alpha")
    if emotions := results["emotions"]:
        agreement = emotions[ALL]["llm_human"]
        summary.append(
            f"The panel's majority and the raters' agree on {agreement:.1%} of passages."
            if agreement is not None
            else "No passage has a majority on both sides."
        )
        header = ("Emotion", "Items", "Panel and people", "Where the panel is unanimous")
        note = "Two majorities agree more easily than three raters do; compare with pairwise."
        rows = [(name, *part.values()) for name, part in emotions.items()]
        tables.append(Table("Passage emotions", (*header, "Panel unanimous", *human), rows, note))
    if results["criteria"]:
        subsets = {name: parts for name, parts in results["questions"].items() if parts}
        summary += [
            f"Of {parts[ALL]['items']:,} questions {name}, raters find {parts[ALL]['valid']:.1%} "
            f"valid, and give the same answer to {parts[ALL]['answer_match']:.1%}."
            for name, parts in subsets.items()
        ]
        titles = [name.replace("_", " ").capitalize() for name in _QUALITIES]
        rows = [
            (x, name, *part.values())
            for x, parts in subsets.items()
            for name, part in parts.items()
        ]
        criteria = [(name, *part.values()) for name, part in results["criteria"].items()]
        tables += [
            Table("Questions", ("Subset", "Emotion", "Items", *titles), rows, "By majority."),
            Table("Agreement on questions", ("Criterion", *human), criteria),
        ]
    if results["single_ratings"]:
        summary.append(
            f"{results['single_ratings']:,} items have one rater, and add nothing to the "
            "agreement among people."
        )
    if results["left_out"]:
        summary.append(f"Ratings left out: {describe_counts(results['left_out'])}.")
    return Report("Human validation", summary, tables)
