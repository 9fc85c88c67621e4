import json

import pyarrow.parquet as pq
import pytest
from datasets import concatenate_datasets, load_dataset

from aura_qa import InputError
from goemotions_audit import build_variants
from goemotions_audit.config_names import KINDS, llm_slug, split_config
from goemotions_audit.word_analysis import distinct_n, top_words
from tests.audit.stand_ins import is_question, labelled_rows, respond
from tests.loopback import completion, serving


def ids(rows):
    return list(rows["id"])


def test_the_sets_are_those_of_the_paper(server):
    built = build_variants(labelled_rows(600), server.model("gpt-4"), size=30)
    assert list(map(split_config, built)) == [(None if k == "rs" else "gpt-4", k) for k in KINDS]
    rs, ca, cam, rsm, mm, alone, blind = built.values()
    assert {len(rows) for rows in built.values()} == {30}
    assert ids(rs) == ids(rsm) == ids(mm)
    assert ids(ca) == ids(cam) == ids(alone) == ids(blind)
    for plain, full, only, unguided in zip(ca, cam, alone, blind, strict=True):
        number = plain["id"][1:]
        assert plain["text"] == f"Post {number} is vague."
        assert full["text"] == f"{plain['text']} Guided remark on {number}."
        assert only["text"] == f"Guided remark on {number}."
        assert unguided["text"] == f"{plain['text']} Unguided remark on {number}."
        assert full["verdicts"] == ["no"] * len(full["labels"])
    assert list(mm["text"]) == [
        modified["text"] if "vague" in plain["text"] else plain["text"]
        for plain, modified in zip(rs, rsm, strict=True)
    ]
    written = [call for call in server.calls if not is_question(call)]
    assert len(written) == len({*ids(rs), *ids(ca)}) + len(blind)
    assert len(server.calls) - len(written) < 200, "judging stops once CA is full"


def test_one_no_is_enough_and_unknown_is_not_no():
    def judge(call):
        if not is_question(call):
            return respond(call)
        return "No" if "surprise" in call.user else "Perhaps" if "vague" in call.user else "Yes"

    with serving(judge) as server:
        built = build_variants(labelled_rows(40), server.model("m"), size=None)
    assert sorted(ids(built["m-ca"])) == ["p0", "p10", "p20", "p30"]
    assert len(built["m-rsm"]) == 40
    assert {row["id"]: row["context"] for row in built["m-mm"]}["p3"] == "unknown"


def test_reordered_rows_cost_nothing_and_the_seed_matters(server):
    rows = labelled_rows(200)
    first = build_variants(rows, server.model("m"), size=10)
    paid = len(server.calls)
    again = build_variants(rows.shuffle(seed=1), server.model("m"), size=10)
    assert len(server.calls) == paid
    assert all(first[name].to_list() == again[name].to_list() for name in first)
    assert ids(build_variants(rows, server.model("m"), size=10, seed=1)["rs"]) != ids(first["rs"])


def test_several_llms_share_rs_and_a_named_judge(server):
    llms = [server.model("one"), f"Two={server.model('other')}"]
    built = build_variants(
        labelled_rows(60), llms, judge=server.model("judge"), size=5, samples=2, controls=False
    )
    kinds = ("ca", "cam", "rsm", "mm")
    assert list(built) == ["rs", *(f"{llm}-{kind}" for llm in ("one", "two") for kind in kinds)]
    assert [len(built[f"two-{kind}"]) for kind in kinds] == [5, 10, 10, 10]
    assert {call.body["model"] for call in server.calls if is_question(call)} == {"judge"}
    assert len(concatenate_datasets(list(built.values()))) == 75, "all have the same columns"
    with pytest.raises(InputError, match="NAME=MODEL"):
        build_variants(labelled_rows(6), [server.model("a/m"), server.model("b/m")])


def test_slugs_name_no_server_or_folder(tmp_path):
    (tmp_path / "My Model").mkdir()
    names = ["openai:gpt-3.5@http://127.0.0.1:9/v1", "Org/Chat-8B", str(tmp_path / "My Model")]
    assert list(map(llm_slug, names)) == ["gpt-3.5", "chat-8b", "my-model"]


def test_build_writes_a_folder_that_load_dataset_opens(run, server, data_file, tmp_path):
    out = tmp_path / "build"
    command = ("build", data_file, "--llm", server.model("gpt-4"), "--size", 50, "--out", out)
    assert "nothing was sent" in run(*command, "--dry-run")
    assert not server.calls
    assert not out.exists()

    assert "Only 40 of 120 judged rows" in run(*command)
    expected = build_variants(labelled_rows(120), server.model("gpt-4"), size=50)
    for name in ("rs", "gpt-4-cam"):
        loaded = load_dataset(str(out), name, split="train", cache_dir=str(tmp_path / "cache"))
        assert loaded.to_list() == expected[name].to_list()
    results = json.loads((out / "results.json").read_text())
    vague = sum("vague" in text for text in expected["rs"]["text"])
    assert results["llms"]["gpt-4"]["absent_share"]["mean"] == vague / 50
    assert results["configs"]["gpt-4-mm"]["statuses"] == {"added": vague, "original": 50 - vague}
    card = (out / "README.md").read_text()
    assert server.url not in card
    assert str(tmp_path) not in card
    assert "Guided remark" in (out / "report.html").read_text()


def test_a_build_that_fails_entirely_still_writes_its_columns(run, server, data_file, tmp_path):
    with serving(lambda call: completion(None)) as broken:
        run("build", data_file, "--llm", broken.model("m"), "--size", 4, "--out", tmp_path / "b")
    assert len(broken.calls) < 60, "a judge without verdicts is not asked about every row"
    healthy = build_variants(labelled_rows(6), server.model("m"))["m-cam"]
    for name, rows in (("m-cam", 0), ("m-rsm", 4)):
        table = pq.read_table(tmp_path / "b" / "data" / f"{name}.parquet")
        assert (len(table), table.schema.types) == (rows, healthy.data.schema.types)
    assert table["status"].to_pylist() == ["malformed"] * 4


def test_a_spending_cap_stops_a_build_that_a_rerun_finishes(
    run, refusal, server, data_file, tmp_path
):
    command = ("build", data_file, "--llm", server.model(), "--size", 8, "--out", tmp_path / "b")
    assert "--max-cost" in refusal(*command, "--price", "1000/0", "--max-cost", 1)
    assert server.calls
    assert "stand-in-cam" in run(*command)
    asked = [json.dumps(call.body["messages"]) for call in server.calls]
    assert len(asked) == len(set(asked))


def test_word_statistics():
    assert top_words(["Truly, the [NAME] is truly good.", "I'm good, TRULY."]) == [
        ("truly", 3 / 5),
        ("good", 2 / 5),
    ]
    assert distinct_n([["a b a b"], ["a b c d"]], 2) == [2 / 3, 1]
    assert distinct_n([["a a"], ["a " * 50]], 1) == [1 / 2, 1 / 2], "length alone changes nothing"
    assert distinct_n([["a"], ["a b"]], 2) == [None, None]
