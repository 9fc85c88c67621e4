"""What `datasets` wrote is read as it reads it, and its failures are put in our words."""

import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from aiohttp import web
from datasets import ClassLabel, Dataset, Features, Json, LargeList, Value

from aura_qa import InputError, load_qa, rewrite
from aura_qa.data.labelled import load_labelled
from aura_qa.data.texts import arrow_tables, open_stream
from tests.hub.stand_in_hub import Hub
from tests.loopback import on_loopback

MOODS = ClassLabel(names=["sad", "glad"])
SCRIPT = """
from aura_qa import InputError, load_qa
for name in ("gated", "dropped"):
    try:
        load_qa(f"ada/{name}")
    except InputError as error:
        print(error)
"""


@pytest.mark.parametrize(("kind", "cells"), [(MOODS, [1, -1]), (LargeList(MOODS), [[1], []])])
def test_a_parquet_file_keeps_its_class_names(tmp_path, kind, cells):
    features = Features(text=Value("string"), label=kind)
    Dataset.from_dict({"text": ["a", "b"], "label": cells}, features).to_parquet(
        tmp_path / "a.parquet"
    )
    assert load_labelled(tmp_path / "a.parquet").to_dict()["labels"] == [["glad"], []]


def test_a_parquet_file_need_not_fit_the_features_that_it_states(tmp_path):
    schema = Features(text=Value("string"), label=MOODS).arrow_schema
    table = pa.table({"text": ["a", "b"], "label": [1, 2]}, schema)
    pq.write_table(table, tmp_path / "a.parquet")
    assert load_labelled(tmp_path / "a.parquet").to_dict()["labels"] == [["glad"], ["2"]]
    pairs = pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int64()))
    pq.write_table(table.append_column("pairs", pairs), tmp_path / "b.parquet")
    assert load_labelled(tmp_path / "b.parquet").to_dict()["text"] == ["a", "b"]


def test_a_parquet_file_keeps_its_json_cells(tmp_path):
    features = Features(context=Value("string"), question=Value("string"), answer=Json())
    columns = {"context": ["A."] * 2, "question": ["B?", "C?"], "answer": ["fox", [7, "hen"]]}
    Dataset.from_dict(columns, features).to_parquet(tmp_path / "a.parquet")
    assert load_qa(tmp_path / "a.parquet").to_dict()["answers"] == [["fox"], ["7", "hen"]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("- {config_name: b, data_files: a.csv}", "choose one of a, b with --subset"),
        ("pretty_name: Quiz: one", "correct the metadata"),
        ("", "Expected 2 fields in line 3"),
    ],
)
def test_a_folder_that_does_not_load_says_why(tmp_path, more, message):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n1,2,3,4\n")
    card = f"---\nconfigs:\n- {{config_name: a, data_files: a.csv}}\n{more}\n---\n"
    (tmp_path / "README.md").write_text(card)
    with pytest.raises(InputError, match=message):
        load_qa(tmp_path)


def test_a_stream_whose_column_changes_type_says_so(tmp_path):
    rows = [{"text": "x" * 1000, "note": None}] * 11_000 + [{"text": "x", "note": "late"}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="changes its type part-way"):
        list(arrow_tables(open_stream(tmp_path / "a.jsonl"), 2048, "a.jsonl"))


def test_a_gate_and_a_broken_connection_get_their_own_remedies(tmp_path):
    async def respond(request):
        if "gated" in request.path:
            raise web.HTTPForbidden(headers={"X-Error-Code": "GatedRepo"})
        if "resolve" in request.path:
            raise web.HTTPNotFound(headers={"X-Error-Code": "EntryNotFound"})
        request.transport.abort()
        return web.Response()

    application = web.Application()
    application.add_routes([web.route("*", "/{path:.*}", respond)])
    with on_loopback(application) as url:
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | Hub(url).environment(tmp_path),
            capture_output=True,
            text=True,
        )
    assert "accept its terms" in done.stdout and "check the connection" in done.stdout, done.stderr


def test_brackets_in_a_folder_name_are_no_pattern(tmp_path):
    for name, question in (("run 1", "Who?"), ("run [1]", "Where?")):
        row = {"context": "Ada is in Rome.", "question": question, "answers": ["Ada"]}
        rewrite(Dataset.from_list([row])).save(tmp_path / name)
    assert set(load_qa(tmp_path / "run [1]")["question"]) == {"Where?"}
    with pytest.raises(InputError, match="rename it"):
        open_stream(tmp_path / "run [1]")
