import html
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from datasets import Dataset
from scipy import stats

from aura_qa import EMOTIONS, InputError, stress_test
from aura_qa.cli.main import main
from aura_qa.core.statistics import paired_change
from aura_qa.studies.tone_effects import by_tone, tone_effects, verdict
from tests.loopback import serving

READERS = """
def weak(context, question):
    number = int(question.split()[1])
    return "wrong" if "sarcasm" in context and number % 3 == 0 else steady(context, question)

def steady(context, question):
    return "wrong" if "No passage" in context else "key"
"""
readers = {}
exec(READERS, readers)


def toned(count):
    return Dataset.from_list(
        [
            {"id": str(n), "tone": tone, "context": f"Tale {n} in {tone}: <b>key</b>."}
            | {"question": f"Question {n} ?", "answers": ["key"]}
            for n in range(count)
            for tone in ("original", *EMOTIONS)
        ]
    )


def test_a_planted_weakness_is_flagged_and_measured():
    found = stress_test(readers["weak"], toned(90)).metrics
    assert found["verdict"] == {
        "kind": "hurts",
        "tones": ["sarcasm"],
        "beyond_neutral": ["sarcasm"],
    }
    assert found["per_tone"]["sarcasm"]["change"]["mean"] == pytest.approx(-1 / 3)
    assert found["flip_rate"]["mean"] == pytest.approx(1 / 27)
    assert (found["worst_tone"], found["closed_book"]["mean"]) == ("sarcasm", 0)


def test_no_verdict_is_given_without_grounds():
    def kind(reader, count):
        return stress_test(reader, toned(count)).metrics["verdict"]

    assert kind(readers["steady"], 90)["kind"] == "steady"
    assert kind(lambda *_: "wrong", 90)["kind"] == "floor"
    small = kind(readers["steady"], 20)
    assert (
        small["kind"] == "too_few"
        and kind(readers["steady"], small["questions"])["kind"] == "steady"
    )
    assert kind(readers["weak"], 9) == {"kind": "too_few", "groups": 9}
    declining = kind(lambda context, _: None if "anger" in context else "key", 90)
    assert declining["kind"] == "incomplete"
    with pytest.raises(InputError, match="returned a dict"):
        kind(lambda *_: {"answer": "key"}, 2)


@pytest.mark.parametrize(("groups", "size", "noise"), [(150, 1, 0.1), (15, 8, 0.3)])
def test_false_alarms_are_rare_when_tones_differ_only_by_chance(groups, size, noise, monkeypatch):
    monkeypatch.setattr("aura_qa.core.statistics._RESAMPLES", 2)
    draw, alarms = random.Random(0), 0
    for _ in range(100):
        rows = []
        for group in range(groups):
            known = [draw.random() < 0.6 for _ in range(size)]
            for tone in ("original", *EMOTIONS):
                slips = draw.random() < noise  # a rewrite sways all of its passage's questions
                rows += [
                    {"id": (group, n), "group": str(group), "tone": tone, "f1": float(x != slips)}
                    for n, x in enumerate(known)
                ]
        alarms += verdict(tone_effects(by_tone(rows, "f1"), "f1"), None, 0.05)["kind"] == "hurts"
    assert alarms <= 5


def test_a_paired_change_of_single_rows_is_mcnemars():
    differences = np.repeat([-1, 1, 0], [30, 12, 258])
    change = paired_change(differences, list(map(str, range(300))), comparisons=9)
    reach = stats.norm.ppf(1 - 0.05 / 18) * np.sqrt(30 + 12 + 1) / 300
    assert change == pytest.approx({"mean": -0.06, "low": -0.06 - reach, "high": -0.06 + reach})


@pytest.fixture
def stressed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_readers.py").write_text(READERS)
    toned(60).to_json("toned.jsonl")
    return "stress toned.jsonl --model python:my_readers:weak"


def test_the_command_compares_two_readers_and_gates(stressed, capsys):
    main(f"{stressed} --compare python:my_readers:steady --fail-under 0.6 --out a".split())
    assert "weak: Yes." in capsys.readouterr().out
    gaps = json.loads(Path("a/results.json").read_text())["compared"]["minus_first"]
    assert gaps["flip_rate"]["mean"] == pytest.approx(-1 / 27) and gaps["original"]["mean"] == 0
    with pytest.raises(SystemExit, match="1"):
        main(f"{stressed} --fail-under 0.7".split())


def test_local_and_remote_readers_get_unseen_phrases_and_own_tones(model_folder, questions):
    rows = questions.select(range(2))
    found = stress_test(model_folder, rows, tones=["anger"], max_new_tokens=2).rows.to_dict()
    assert found["tone"] == ["original", "anger", "neutral"] * 2 + ["closed_book"] * 2

    def respond(call):
        if call.body["model"] == "reader":
            return "no idea"
        return (
            f"Well, listen to me now, all of you, for here it comes. {rows[0]['context']} So there."
        )

    with serving(respond) as server:
        found = stress_test(server.model("reader"), rows, rewriter=server.model(), tones=["rude"])
    assert list(found.metrics["per_tone"]) == ["rude", "neutral"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_reports_filter_works_in_a_browser(stressed):
    main(f"{stressed} --out a".split())
    probe = """<script>
    const form = document.querySelector(".filters"), counts = [];
    function set(field, value) {
      field.value = value;
      field.dispatchEvent(new Event("input", {bubbles: true}));
      const rows = [...form.nextElementSibling.querySelector("tbody").rows];
      counts.push(rows.filter(row => row.offsetHeight).length);
    }
    set(form.querySelector("select"), "sarcasm");
    set(form.querySelector("input"), "TALE 3");
    set(form.querySelector("input"), "<b>key");
    document.title = JSON.stringify(counts);
    </script>"""
    Path("probe.html").write_text(Path("a/report.html").read_text() + probe)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = ["chromium", *flags.split(), "--user-data-dir=profile", Path("probe.html").resolve()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    # Of 0, 3, ... 57, these start with 3: 3, 30, 33, 36 and 39.
    assert json.loads(html.unescape(re.search("<title>(.*?)<", page)[1])) == [20, 5, 20]
