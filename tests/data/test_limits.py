import gzip
import json
import zipfile

import openpyxl
import pytest
from datasets import Dataset

from aura_qa import InputError, load_qa
from aura_qa.data import limits

ROW = {"context": "x" * 30_000, "question": "q", "answer": "a"}


def write(path, row):
    text = (
        f"{','.join(row)}\n{','.join(row.values())}\n" if ".csv" in path.name else json.dumps(row)
    )
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(text.encode()))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(path.stem, text)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        workbook.active.append(list(row))
        workbook.active.append(list(row.values()))
        workbook.save(path)
    elif path.suffix == ".parquet":
        Dataset.from_list([row]).to_parquet(path)
    else:
        path.write_text(text)
    return path


@pytest.mark.parametrize(
    "name", ["a.csv", "a.json", "a.csv.gz", "a.json.zip", "a.xlsx", "a.parquet"]
)
@pytest.mark.parametrize(
    ("limit", "message"), [("TABLE_BYTES", "GiB"), ("FIELD_CHARACTERS", "field")]
)
def test_input_past_a_limit_is_refused_in_every_format(tmp_path, monkeypatch, name, limit, message):
    path = write(tmp_path / name, ROW)
    assert load_qa(path)["context"] == [ROW["context"]]
    monkeypatch.setattr(limits, limit, 20_000)
    with pytest.raises(InputError, match=message):
        load_qa(path)


@pytest.mark.parametrize("depth", [40, 1_000_000])
def test_deep_json_is_refused(tmp_path, depth):
    (path := tmp_path / "a.json").write_text('{"extra": ' + "[" * depth + "]" * depth + "}")
    with pytest.raises(InputError, match="nested over 32"):
        load_qa(path)
