"""All ratings here are made up, to check the arithmetic and the reading of files."""

import csv
import html
import json
import random
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from bs4 import BeautifulSoup
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aura_qa import InputError
from aura_qa.core.runs import read_parquet
from aura_qa.core.sheets import write_sheet
from aura_qa.core.survey_answers import read_answers
from aura_qa.core.survey_forms import Form, Question
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from goemotions_audit.survey_export import FORM, PAPER_EMOTIONS, survey_items, write_survey
from goemotions_audit.survey_score import read_ratings, score_report, survey_statistics


def cam_rows(count, labels=("anger", "joy", "neutral"), text="Post"):
    return Dataset.from_list(
        [
            {
                "id": str(number),
                "original_text": f"{text} {number}.",
                "addition": "More.",
                "text": f"{text} {number}. More.",
                "labels": [labels[number % len(labels)]],
                "sample": 0,
            }
            for number in range(count)
        ]
    )


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@given(st.integers(1, 70), st.integers(0, 3))
def test_an_arm_holds_each_text_once_and_both_arms_hold_both_versions(count, seed):
    items, unused = survey_items(cam_rows(count), seed=seed)
    rows = items.to_list()
    assert len(rows) // 2 + unused.get("left_over", 0) == count
    assert set(Counter(row["sheet"] for row in rows).values()) == {min(count, 20)}
    for column in ("version", "sheet"):
        seen = [(row["id"], row[column][0] if column == "sheet" else row[column]) for row in rows]
        assert len(set(seen)) == len(rows)
    if count >= 20:
        assert set(Counter((row["sheet"], row["version"]) for row in rows).values()) == {10}


def test_goemotions_is_surveyed_on_the_papers_emotions():
    rows = cam_rows(28 * 5, GOEMOTIONS_LABELS)
    items, unused = survey_items(rows)
    assert set(items["label"]) == set(PAPER_EMOTIONS)
    assert unused == {"of_other_emotions": 19 * 5, "left_over": 5}
    assert set(survey_items(rows, emotions=["Fear,joy"])[0]["label"]) == {"fear", "joy"}
    with pytest.raises(InputError, match="'glee'"):
        survey_items(rows, emotions=["glee"])


def test_a_filled_in_mturk_form_shows_each_text_as_it_is(tmp_path):
    items, _ = survey_items(cam_rows(20, text='=1+1 <b>"é"</b> ${text_2} 😀\nnext'))
    write_survey(tmp_path, items)
    [task] = read_csv(tmp_path / "mturk_batch_a.csv")
    assert all(cell.isascii() and cell[0] not in "=+-@" for cell in task.values())
    page = (tmp_path / "mturk_form.html").read_text()
    for name, cell in task.items():
        page = page.replace(f"${{{name}}}", cell)
    shown = BeautifulSoup(page, "html.parser")
    assert [quote.text for quote in shown("blockquote")] == list(items["text"])[:20]
    assert len(shown("input", type="radio")) == 20 * 5
    assert html.unescape(task["feeling_1"]) in shown.legend.text


@pytest.mark.parametrize("cell", ["=A1", "+1+1", "-1+1", "@SUM(A1)", "\t=A1", " \r\n=A1"])
def test_no_sheet_cell_starts_a_formula(tmp_path, cell):
    write_sheet(tmp_path / "sheet.csv", ["text", "number"], [[cell, -1.5]])
    assert read_csv(tmp_path / "sheet.csv") == [{"text": f"'{cell}", "number": "-1.5"}]


@pytest.mark.parametrize("cell", ["4", 4, "4.0", "4,0", "Strongly", "4 - strongly", " 4 "])
def test_ratings_as_people_write_them(cell):
    [answer], _ = read_answers({"f": [{"Item": "q1", "Rating": cell}]}, FORM, {"q1"})
    assert answer.values == {"rating": "4"}


@pytest.mark.parametrize("cell", ["6", "-4", "3.5", "4 or 5", "2 strongly", "?"])
def test_other_ratings_are_named(cell):
    with pytest.raises(InputError, match=r"sheet\.csv \(item q1\) has the rating"):
        read_answers({"sheet.csv": [{"item": "q1", "rating": cell}]}, FORM, {"q1"})


@pytest.mark.parametrize(
    "cells",
    [
        {"Answer.fits_1": "no", "Answer.why_1": "Too short."},
        {"Answer.fits_1.yes": "false", "Answer.fits_1.no": "TRUE", "Answer.why_1": "Too short."},
        {"Answer.taskAnswers": '[{"fits_1": {"yes": false, "no": true}, "why_1": "Too short."}]'},
    ],
)
def test_each_form_of_mturk_results(cells):
    questions = [Question("fits", "Does it fit?", {"yes": "", "no": ""}), Question("why", "Why?")]
    task = {"WorkerId": "W1", "AssignmentStatus": "Approved", "Input.item_1": "q1", **cells}
    records = [task, task, task | {"WorkerId": "W2", "AssignmentStatus": "Rejected"}]
    [answer], left_out = read_answers({"f": records}, Form("", "", (), questions), {"q1"})
    assert answer.values == {"fits": "no", "why": "Too short."}
    assert left_out == {"repeated": 1, "rejected": 1}


def test_a_rater_who_saw_both_versions_is_left_out():
    items, _ = survey_items(cam_rows(2))
    sheet = [{"item": item, "rating": "3"} for item in items["item"]]
    files = {"1": [sheet[0] | {"rater": "R"}, sheet[1]], "2": [sheet[2] | {"rater": "r"}]}
    ratings, left_out = read_ratings(items, files)
    assert (len(ratings), left_out) == (1, {"by_raters_who_saw_both_versions": 2})


def made_up_ratings(shift, seed=0, texts=60):
    draw = random.Random(seed)
    return [
        {"id": f"{label}{text}", "label": label, "version": version, "rater": text}
        | {"rating": draw.randint(1, 4) + shift * ((label, version) == ("joy", "cam"))}
        for label in ("anger", "joy")
        for version in ("ca", "cam")
        for text in range(texts)
    ]


def test_the_statistics_follow_their_formulas():
    rows = made_up_ratings(shift=1)
    values = np.array([row["rating"] for row in rows])
    n, ranks = len(values), stats.rankdata(values).reshape(4, 60).mean(1)
    ties = sum(count**3 - count for count in Counter(values).values())
    h = 12 / (n * (n + 1)) * 60 * ((ranks - (n + 1) / 2) ** 2).sum() / (1 - ties / (n**3 - n))
    spread = np.sqrt((n * (n + 1) / 12 - ties / (12 * (n - 1))) * 2 / 60)
    raw = [2 * stats.norm.sf(abs(a - b) / spread) for a, b in combinations(ranks, 2)]
    adjusted = stats.false_discovery_control(raw)

    found = survey_statistics(rows)
    assert found["kruskal_wallis"] == pytest.approx(
        {"h": h, "p": stats.chi2.sf(h, 3), "groups": 4, "eta_squared": (h - 3) / (n - 4)}
    )
    dunn = [part["dunn_p"] for part in found["per_emotion"].values()]
    assert dunn == pytest.approx([adjusted[0], adjusted[-1]])
    last = values[-60:]
    assert found["per_emotion"]["joy"]["cam"] == pytest.approx(
        {"n": 60, "mean": last.mean(), "sd": last.std(ddof=1), "median": np.median(last)}
    )
    assert found["gain"]["mean"] == pytest.approx(
        values.reshape(4, 60).mean(1) @ [-1, 1, -1, 1] / 2
    )


def verdict(rows):
    return score_report(survey_statistics(rows) | {"left_out": {}}).summary[-1]


def test_a_planted_effect_is_found_and_a_null_is_a_null():
    assert all("joy (higher)" in verdict(made_up_ratings(1, seed, texts=150)) for seed in range(5))
    nulls = [verdict(made_up_ratings(0, seed)) for seed in range(20)]
    # At a 5% level, more than three false findings in 20 have a chance of under 2%.
    assert sum("no emotion" not in line for line in nulls) <= 3


def test_ratings_that_cannot_be_tested_are_still_described():
    rows = made_up_ratings(0)
    for few in (rows[:1], [row | {"rating": 3} for row in rows]):
        assert verdict(few) == "The ratings are too few or too alike to test."


def test_from_a_build_to_the_scores(run, refusal, server, data_file, tmp_path):
    build, survey, scores = (tmp_path / name for name in ("build", "survey", "scores"))
    run("build", data_file, "--llm", server.model(), "--size", 40, "--out", build)
    assert "4 sheets of 20 items" in run("survey", "export", build, "--out", survey)
    assert "no answers" in refusal("survey", "score", survey, survey / "sheets")
    assert "survey export" in refusal("survey", "score", build, survey / "sheets")
    version = {row["item"]: row["version"] for row in read_parquet(survey / "rows.parquet")}
    for path in (survey / "sheets").iterdir():
        rows = [(row["item"], 5 if version[row["item"]] == "cam" else 2) for row in read_csv(path)]
        write_sheet(tmp_path / "answers" / path.name, ["item", "rating"], [*rows[1:], rows[0][:1]])
    printed = run("survey", "score", survey, tmp_path / "answers", "--out", scores)
    assert "76 ratings by 4 raters" in printed
    assert "4 unanswered" in printed
    assert json.loads((scores / "results.json").read_text())["gain"]["mean"] == 3
