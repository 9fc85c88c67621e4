import csv
import json
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aura_qa.building.agreement import krippendorff_alpha
from aura_qa.cli.main import main
from aura_qa.core.runs import read_parquet


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), max_size=12))
def test_alpha_follows_the_coincidence_matrix(items):
    matrix = Counter()
    for votes in items:
        for pair in permutations(votes, 2):
            matrix[pair] += 1 / (len(votes) - 1)
    yes, no = (matrix[value, True] + matrix[value, False] for value in (True, False))
    expected = 1 - (yes + no - 1) * matrix[True, False] / (yes * no) if yes and no else None
    assert krippendorff_alpha(items) == pytest.approx(expected)


def fill_in(sheet, target, rater, answer):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | answer(row["item"]) | {"rater": rater} for row in csv.DictReader(file)]
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


def test_filled_in_forms_give_the_agreement_tables(tmp_path, built_folder):
    survey, answers = tmp_path / "survey", tmp_path / "answers"
    main(f"survey export {built_folder} --each 4 --sheet-size 7 --out {survey}".split())
    key = {row["item"]: row for row in read_parquet(survey / "rows.parquet")}
    strata = Counter((row["form"], row["emotion"], row["accepted"]) for row in key.values())
    assert set(strata.values()) == {4} and len(strata) == 4 + 6
    answers.mkdir()
    for sheet in (survey / "sheets").iterdir():
        for rater in "abc":

            def answer(item, rater=rater, sheet=sheet):
                if sheet.name.startswith("emotions"):
                    return {
                        "dominant": "No" if (rater, key[item]["emotion"]) == ("c", "joy") else "yes"
                    }
                reply = "" if key[item]["accepted"] else f"The {key[item]['answer']}"
                trivial = {"non_trivial": "yes" if key[item]["accepted"] else "no"}
                return {"answerable": "yes", "grounded": "YES", "reply": reply} | trivial

            fill_in(sheet, answers / f"{rater}-{sheet.name}", rater, answer)
    main(f"survey score {survey} {answers} --out {tmp_path}/scored".split())

    results = json.loads((tmp_path / "scored/results.json").read_text())
    overall = results["emotions"]["all"]
    assert (overall["unanimity"], overall["llm_llm"], overall["llm_human"]) == (0.75, 0.75, 1)
    assert overall["pairwise"] == pytest.approx(0.75 + 0.25 / 3)
    assert results["emotions"]["sarcasm"]["llm_human"] is None  # the panel of two is tied
    retained, rejected = (
        results["questions"][name]["all"] for name in ("retained", "filtered out")
    )
    assert (retained["valid"], retained["answer_match"]) == (1, 0)
    assert (rejected["valid"], rejected["answer_match"]) == (0, 1)
    assert results["criteria"]["non_trivial"]["alpha"] == 1
