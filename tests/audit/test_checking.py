import csv
import json
import math

import pytest
from datasets import Dataset

from aura_qa import InputError
from goemotions_audit import check_labels
from goemotions_audit.judging import choose_judge
from tests.audit.stand_ins import is_question, labelled_rows
from tests.loopback import completion, serving

FORMULA = '=SUM(1;2) <script>alert("x")</script>'
CHANCE_OF_YES = {"joy": 0.9, "anger": 0.4, "fear": 0.1}
ROWS = [
    {"id": "a", "text": "First.", "labels": ["joy"]},
    {"id": "b", "text": "Second.", "labels": ["anger", "joy"]},
    {"id": "c", "text": "Third.", "labels": []},
    {"id": "d", "text": FORMULA, "labels": ["fear"]},
    {"id": "e", "text": "Fifth.", "labels": ["pride"]},
]


def respond(call):
    if not is_question(call):
        return "joy"
    chance = next((p for label, p in CHANCE_OF_YES.items() if label in call.user), None)
    if chance is None:
        return "Hard to say."
    tokens = {"Yes": math.log(chance), "No": math.log(1 - chance)}
    return completion("Yes" if chance > 0.5 else "No", first_token=tokens)


def test_suspicion_is_that_of_the_weakest_label():
    with serving(respond) as server:
        checked = check_labels(Dataset.from_list(ROWS), server.model(), suggestions=1).to_dict()
    assert checked["id"] == list("abcde")
    assert checked["suspicion"] == pytest.approx([0.1, 0.6, None, 0.9, None])
    assert checked["context"] == ["present", "absent", None, "absent", "unknown"]
    assert checked["suggested"] == [None, None, None, "joy", None]
    assert checked["status"][2] == "no_label"
    assert len(server.calls) == 5 + 1


def test_check_writes_a_ranked_queue_of_inert_text(run, tmp_path):
    Dataset.from_list(ROWS).to_json(tmp_path / "posts.jsonl")
    with serving(respond) as server:
        command = ("check", tmp_path / "posts.jsonl", "--judge", server.model(), "--out")
        assert "nothing was sent" in run(*command, tmp_path / "out", "--dry-run")
        assert not server.calls
        printed = run(*command, tmp_path / "out")
    assert "2 of 5 rows" in printed
    assert "1 no label, 1 neither yes nor no" in printed
    with (tmp_path / "out" / "review.csv").open(encoding="utf-8-sig") as file:
        queue = list(csv.DictReader(file))
    assert [row["id"] for row in queue] == list("dbace")
    assert queue[0]["text"] == f"'{FORMULA}"
    assert [(row["unsupported"], row["suggested"]) for row in queue[:2]] == [
        ("fear", "joy"),
        ("anger", ""),
    ]
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()
    per_label = json.loads((tmp_path / "out" / "results.json").read_text())["per_label"]
    shares = {label: part["unsupported_share"] for label, part in per_label.items()}
    assert shares == {"anger": 1, "fear": 1, "joy": 0, "pride": None}


def test_the_default_judge_follows_the_number_of_rows(monkeypatch):
    monkeypatch.setattr("goemotions_audit.judging.load_judge", lambda name, *_, **__: name)
    assert choose_judge(None, labelled_rows(400).to_list()).name == "out-of-fold"
    assert choose_judge(None, labelled_rows(40).to_list()) == "facebook/bart-large-mnli"


def test_data_without_a_usable_row_is_refused():
    with pytest.raises(InputError, match="both a text and a label"):
        check_labels(Dataset.from_dict({"text": ["a", ""], "label": ["", "joy"]}))
