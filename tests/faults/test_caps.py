"""Input past each real limit is refused within 600 MB and 20 seconds of CPU time."""

import gzip
import struct
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.faults.children import capped, run_child

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")


def sparse(path):
    with path.open("wb") as file:
        file.truncate(3 * 2**30)


def packed_gzip(path):
    path.write_bytes(gzip.compress(b"a" * 2**24) * 2000)


def packed_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "a")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 3 * 2**30)
    path.write_bytes(data)


def long_field(path):
    path.write_text('context,question,answer\n"' + "word " * 3_000_000)


def deep_json(path):
    path.write_text("[" * 5_000_000)


def repeated_parquet(path):
    """A megabyte of text, stored once for 5,000 rows."""
    context = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 1_000_000])
    table = pa.table({"context": context, "question": ["q"] * 5000, "answer": ["a"] * 5000})
    pq.write_table(table, path, store_schema=False)


def far_cell(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["context", "question", "answer"])
    workbook.active["XFD1048576"] = "a slip of the keyboard"
    workbook.save(path)


@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (sparse, "a.csv", "2 GiB"),
        (packed_gzip, "a.csv.gz", "2 GiB"),
        (packed_zip, "a.csv.zip", "2 GiB"),
        (repeated_parquet, "a.parquet", "2 GiB"),
        (long_field, "a.csv", "10,000,000 characters"),
        (deep_json, "a.json", "32 levels"),
        (far_cell, "a.xlsx", "cells"),
    ],
)
def test_a_table_is_refused(tmp_path, write, name, message):
    write(tmp_path / name)
    code, said = run_child(f"aura-qa rewrite {name}", tmp_path, capped, 600, 20)
    assert code == 2 and message in said, said


def test_a_book_is_left_out(tmp_path, cascade_folder):
    sparse(tmp_path / "book.txt")
    llm = "openai:unused@http://127.0.0.1:9/v1"
    line = f"aura-qa build . --classifier {cascade_folder} --writers {llm} --small-models {llm}"
    code, said = run_child(line, tmp_path, capped, 600, 20)
    assert code == 2 and "book.txt: over 50 MB" in said, said


@pytest.mark.parametrize(
    "text",
    [
        "tones: " + "[" * 100_000,
        "a0: &a0 [joy]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
        + "tones: *a12",
    ],
    ids=["nested", "multiplied"],
)
def test_a_settings_file_is_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    code, said = run_child("aura-qa rewrite sample --config c.yaml", tmp_path, capped, 600, 20)
    assert code == 2 and "the limit" in said, said
