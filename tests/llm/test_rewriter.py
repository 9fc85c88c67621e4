import json

import pytest
from datasets import Dataset, load_dataset

from aura_qa import rewrite
from aura_qa.cli.main import main
from aura_qa.tones.checks import find_fault, names
from tests.loopback import completion, serving

PASSAGE = "On Monday, Maria Silva sold 1,200 tickets for two shows at the harbour. Sales then fell."
GOOD = "Ugh! On Monday, Maria Silva sold 1200 lousy tickets for 2 shows at the harbour. Typical."
ROWS = [
    {"id": "a", "context": PASSAGE, "question": "Where?", "answers": ["quay", "The harbour"]},
    {"id": "b", "context": PASSAGE, "question": "Good week?", "answers": ["no"]},
]


@pytest.mark.parametrize(
    ("text", "reason", "lost"),
    [
        (GOOD.replace("harbour", "harbours"), "lost_answer", ("The harbour",)),
        (GOOD.replace("Maria", "Mrs"), "lost_name", ("Maria",)),
        (GOOD.replace("1200", "12000"), "lost_number", ("1,200",)),
        (GOOD.replace("2 shows", "some shows"), "lost_number", ("two",)),
        (PASSAGE.upper().replace(".", "!"), "copy", ()),
        ("Maria Silva, harbour.", "wrong_length", ()),
        (GOOD * 3, "wrong_length", ()),
        ("I\u2019m sorry, but I can\u2019t help with that request of yours.", "refused", ()),
    ],
)
def test_each_check_names_its_fault(text, reason, lost):
    fault = find_fault(PASSAGE, text, [row["answers"] for row in ROWS])
    assert (fault.reason, fault.lost) == (reason, lost)


@pytest.mark.parametrize(
    ("passage", "text", "answer"),
    [
        (PASSAGE, GOOD, "the harbour"),
        (PASSAGE, f"I can't help but sigh. {GOOD}", "no"),
        (
            "Tom won.",
            "Oh, what a wonderful, wonderful day it is: Tom\u2014our Tom\u2014won!",
            "Tom",
        ),
        ("他昨天去了北京。", "太棒了他昨天竟然去了北京真开心", "北京"),
    ],
)
def test_a_faithful_rewrite_passes(passage, text, answer):
    assert find_fault(passage, text, [[answer]]) is None


def test_names_are_told_from_the_starts_of_sentences():
    passage = "Ross: Well, I met Émile. Then Ana's dog saw @jo_b. Dogs are SO odd. New York won."
    assert names(passage) == ["Ross", "Émile", "Ana", "jo_b", "New", "York"]


def test_a_failed_rewrite_is_retried_with_what_it_lost_and_then_dropped(caplog):
    def respond(call):
        if "clearly angry" in call.user:
            return f'Here is the rewritten passage:\n\n"{GOOD}"'
        if "clearly rude" in call.user:
            return GOOD if '"The harbour"' in call.user else GOOD.replace("harbour", "dock")
        return PASSAGE

    with serving(respond) as server:
        variants = rewrite(Dataset.from_list(ROWS), server.model(), tones=["rude", "Angry", "joy"])
    assert [(row["id"], row["tone"], row["context"]) for row in variants] == [
        (row["id"], tone, text)
        for row in ROWS
        for tone, text in [("original", PASSAGE), ("rude", GOOD), ("anger", GOOD)]
    ]
    assert [call.body["temperature"] > 0 for call in server.calls] == [False] * 3 + [True] * 3
    assert "joy: 1 copy" in caplog.text


@pytest.fixture
def data(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    return str(tmp_path / "rows.json")


def test_a_run_that_fails_entirely_still_writes_the_declared_columns(data, tmp_path):
    out = tmp_path / "out"
    with serving(lambda call: completion(None, refusal="No.")) as server:
        main(["rewrite", data, "--rewriter", server.model(), "--tones", "fear", "--out", str(out)])
    written = load_dataset(str(out), split="train", cache_dir=str(tmp_path / "datasets"))
    assert written.features == rewrite(Dataset.from_list(ROWS)).features
    assert list(written["tone"]) == ["original"] * 2
    results = json.loads((out / "results.json").read_text())
    assert results["per_tone"]["fear"] == {"rows": 0, "mean_words": None, "dropped": {"refused": 1}}
    assert server.url not in (out / "README.md").read_text()


def test_a_dry_run_prints_the_calls_and_makes_no_folder(data, tmp_path, capsys):
    with serving() as server:
        flags = ["--dry-run", "--price", "1/2", "--out", str(tmp_path / "out")]
        main(["rewrite", data, "--rewriter", server.model(), *flags])
    assert ": 9 calls" in capsys.readouterr().out
    assert not server.calls and not (tmp_path / "out").exists()
