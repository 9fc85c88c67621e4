import json

import pytest
from datasets import Dataset

from aura_qa import InputError, evaluate_qa
from aura_qa.cli.main import main
from tests.loopback import completion, serving

REPLIES = {
    "right": lambda: "<think>" + "hm " * 100 + "</think>\nParis\nBecause it says so.",
    "wrong": lambda: "Rome",
    "cut": lambda: completion("Paris", "length"),
    "refused": lambda: "I'm sorry, but I can't assist with that.",
}
ROWS = [
    {"context": f"Paris {number}", "question": case, "answers": ["Paris"], "emotion": emotion}
    for number, (case, emotion) in enumerate(
        [("right", "joy"), ("wrong", "joy"), ("cut", "joy"), ("refused", "fear"), ("right", "fear")]
    )
]


def respond(call):
    return REPLIES[call.user.split()[-1]]()


def test_bad_replies_are_counted_per_emotion_and_never_scored_wrong():
    with serving(respond) as server:
        result = evaluate_qa(server.model(), Dataset.from_list(ROWS))
    assert list(result.rows["prediction"]) == ["Paris", "Rome", None, None, "Paris"]
    assert result.metrics["exact_match"] == pytest.approx(2 / 3)
    assert result.metrics["skipped_per_emotion"] == {"fear": {"refused": 1}, "joy": {"cut_off": 1}}


def test_no_score_is_given_when_every_reply_is_cut_off():
    with serving(respond) as server, pytest.raises(InputError, match="raise --reasoning-tokens"):
        evaluate_qa(server.model(), Dataset.from_list(ROWS[:1]), reasoning_tokens=10)


def test_the_command_records_usage_and_no_key(tmp_path, monkeypatch, capsys):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    out = tmp_path / "out"
    command = ["evaluate", str(tmp_path / "rows.json"), "--model", "openai:m", "--out", str(out)]
    with serving(respond) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
        main([*command, "--dry-run"])
        assert "openai:m: 5 calls" in capsys.readouterr().out
        assert not server.calls and not out.exists()
        main([*command, "--price", "1/2"])
    usage = json.loads((out / "results.json").read_text())["usage"]["openai:m"]
    assert usage["statuses"] == {"ok": 4, "cut_off": 1}
    assert usage["cost"] == (usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6
    assert not any(b"sk-test-key" in file.read_bytes() for file in out.iterdir())
