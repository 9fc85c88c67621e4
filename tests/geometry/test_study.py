import json

import pytest
from datasets import Dataset

from aura_qa import EMOTIONS, InputError, evaluate_qa
from aura_qa.cli.main import main
from aura_qa.geometry import prediction
from aura_qa.geometry.report import geometry_report
from aura_qa.geometry.study import study_geometry
from aura_qa.metrics.attention_features import FEATURES
from tests.geometry.test_extraction import PROMPT, ROWS, build
from tests.tiny_models import tiny_model


def rows_about_boxes(count, **columns):
    return Dataset.from_dict(
        {
            "context": [f"Box {number} is in room {number**2}." for number in range(count)],
            "question": ["Where?"] * count,
            "answers": [[f"room {number**2}"] for number in range(count)],
            **columns,
        }
    )


def study(model, rows, tokenizer, **options):
    return study_geometry(model, rows, tokenizer=tokenizer, prompt=PROMPT, **options)


def test_the_command_writes_features_analyses_and_figures(
    model_folder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(prediction, "_TREES", 10)
    rows = rows_about_boxes(22, emotion=["Sarcastic", "<b>$odd$</b>", "sad"] * 7 + ["sad"])
    (tmp_path / "prompt.txt").write_text(PROMPT)
    # Every other gold answer is the model's own reply, so that half of its answers are right.
    replies = evaluate_qa(model_folder, rows, prompt=PROMPT, max_new_tokens=2).rows["prediction"]
    records = [
        row | {"answers": [reply] if number % 2 else row["answers"], "group": f"{copy}-{number}"}
        for copy in range(2)
        for number, (row, reply) in enumerate(zip(rows.to_list(), replies, strict=True))
    ]
    data, out = tmp_path / "rows.json", tmp_path / "run"
    data.write_text(json.dumps(records))
    flags = f"--model {model_folder} --prompt {tmp_path}/prompt.txt --max-new-tokens 2 --out {out}"
    main(["geometry", str(data), *flags.split(), "--per-head"])

    results = json.loads((out / "results.json").read_text())
    saved = Dataset.from_parquet(str(out / "rows.parquet"), cache_dir=str(tmp_path / "cache"))
    assert len(saved) == len(records)
    assert {*FEATURES, "gini_per_head", "prediction"} <= set(saved.column_names)
    assert results["correctness"]["score"] == "exact_match"
    assert results["emotion"]["counts"] == {"<b>$odd$</b>": 14, "sadness": 16, "sarcasm": 14}
    page = (out / "report.html").read_text()
    assert page.count("<img") == 4
    assert "<b>" not in page
    assert "bag of words" in capsys.readouterr().out


def test_only_rows_without_an_emotion_get_variants_and_features_outlive_skipped_analyses(tokenizer):
    rows = rows_about_boxes(4, emotion=["joy", None, None, None], note=list("abcd"))
    result = study(tiny_model(), rows, tokenizer, variants=2, max_new_tokens=1)
    found = result.rows.to_pandas()
    given, made = found[:4], found[4:]
    assert given["note"].tolist() == list("abcd")
    assert made["tone"].tolist() == list(EMOTIONS) * 2
    assert "a" not in set(made["note"])
    assert set(made["group"]) < set(given["group"])
    assert found["gini_mean"].notna().all()
    assert found["status"].notna().tolist() == [True] * 4 + [False] * 18
    summary = " ".join(geometry_report(result.metrics, "model").summary)
    assert "needs 10 groups" in summary
    assert "each have 10 groups" in summary
    assert "18 tone variants" in summary


def test_given_variants_are_used_as_they_are(tokenizer, variants):
    result = study(tiny_model(), variants.select(range(10)), tokenizer, max_new_tokens=1)
    assert result.rows["context"][:] == variants["context"][:10]


def test_an_encoder_or_missing_answers_skip_only_correctness(tokenizer):
    unanswered = ROWS.remove_columns("answers").add_column("answers", [""] * 3)
    for model, rows, words in (
        (build("bert"), ROWS, "only reads"),
        (tiny_model(), unanswered, "gold answers"),
    ):
        metrics = study(model, rows, tokenizer, variants=0).metrics
        assert words in metrics["correctness"]["skipped"]
        assert metrics["measured"] == 3


@pytest.mark.parametrize("option", [{"score": "bleu"}, {"variants": -1}, {"max_new_tokens": 0}])
def test_bad_settings_are_named_before_a_model_loads(option):
    with pytest.raises(InputError, match=next(iter(option))):
        study_geometry("no-such-model", ROWS, **option)
