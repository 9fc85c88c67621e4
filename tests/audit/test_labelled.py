import csv
import json
import zipfile

import datasets
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import InputError, load_labelled
from aura_qa.data.labelled import as_labelled, label_names
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def pairs(dataset):
    return [(row["text"], row["labels"]) for row in dataset]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "joy, anger",
            "joy|anger",
            "Joy; ANGER",
            "joy,anger,",
            "joy\nanger",
            " joy , anger , joy",
        ),
        *("['joy', 'anger']", '["joy","anger"]', "['joy' 'anger']", "[joy, anger]"),
        *("{'joy', 'anger'}", "('joy', 'anger')", "\u201cjoy\u201d, \u201canger\u201d"),
    ],
)
def test_label_lists_as_people_write_them(cell, tmp_path):
    with (tmp_path / "posts.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("Tweet", "Emotion"), ("One, two", cell)])
    assert pairs(load_labelled(tmp_path / "posts.csv")) == [("One, two", ["anger", "joy"])]


@given(st.lists(st.sampled_from([*GOEMOTIONS_LABELS, "very sad", "3", "-1"]), max_size=4))
def test_every_spelling_of_a_list_gives_the_same_labels(labels):
    for cell in (labels, str(labels), json.dumps(labels), " | ".join(labels).upper()):
        assert label_names(cell) == sorted(set(labels))


def test_marks_of_a_missing_value_are_no_labels():
    assert [label_names(cell) for cell in ("NaN", "#N/A", "[]", "none")] == [[], [], [], ["none"]]


def test_numbers_are_labels_however_they_were_stored():
    assert [label_names(cell) for cell in (0, 2.0, "[1 4]", None)] == [["0"], ["2"], ["1", "4"], []]


@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("TRUE", "FALSE"), ("x", ""), ("1.00", "0E+00")]
)
def test_one_hot_columns(tmp_path, yes, no):
    text = f"text,Joy,anger,year\na,{yes},{yes},2020\nb,{no},{yes},2021\nc,{no},{no},2020\n"
    loaded = load_labelled(write(tmp_path / "posts.csv", text))
    assert pairs(loaded) == [("a", ["anger", "joy"]), ("b", ["anger"]), ("c", [])]
    assert loaded.column_names == ["id", "text", "labels", "year"]


def test_one_hot_columns_can_be_chosen(tmp_path):
    path = write(tmp_path / "posts.csv", "text,joy,anger,checked\na,1,0,1\nb,0,1,1\n")
    loaded = load_labelled(path, columns={"labels": "Joy, anger"})
    assert pairs(loaded) == [("a", ["joy"]), ("b", ["anger"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,mood\na,joy\n", "--column labels=NAME"),
        ("words,label\na,joy\n", "--column text=NAME"),
        ('text,labels\na,"[0, 1, 0]"\nb,"[1, 0, 0]"\n', "vectors of 0s and 1s"),
        ("text,joy,anger,fear\na,1,0,0\nb,0,1,?\n", "'fear'"),
        ("text,Category,joy,anger\na,news,1,0\nb,sport,0,1\n", "'Category', or in the columns"),
    ],
)
def test_unclear_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_labelled(write(tmp_path / "posts.csv", text))


def test_incomplete_rows_stay_and_ids_are_distinct(tmp_path):
    text = "id,text,label\n7,a,joy\n7,b,\n7#2,,joy\n,a,joy\n,a,joy\n"
    loaded = load_labelled(write(tmp_path / "posts.csv", text))
    assert pairs(loaded)[:3] == [("a", ["joy"]), ("b", []), ("", ["joy"])]
    assert len(set(loaded["id"])) == 5
    assert as_labelled(loaded).to_list() == loaded.to_list()


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        (
            "goemotions",
            {"goemotions/test.tsv": '"He said ""hi"""\t17,27\tab1\n'},
            [('He said "hi"', ["joy", "neutral"])],
        ),
        (
            "tweeteval_emotion",
            {
                "tweeteval_emotion/test_text.txt": "one\u2028tweet \ntwo\n",
                "tweeteval_emotion/test_labels.txt": "2\n0\n",
            },
            [("one\u2028tweet", ["optimism"]), ("two", ["anger"])],
        ),
        (
            "isear",
            {"isear/isear.csv": "ID|Field1|SIT|STATE|\n1|guilt|I broke á it|twice.|1|\n"},
            [("I broke it twice.", ["guilt"])],
        ),
        (
            "sst",
            {"sst/stsa.binary.test": "1 fine -lrb- ok -rrb-\n"},
            [("fine ( ok )", ["positive"])],
        ),
        ("sst5", {"sst/stsa.fine.test": "0 dull\n"}, [("dull", ["very negative"])]),
        ("carer", {"carer/test.txt": "a; b;love\n"}, [("a; b", ["love"])]),
        (
            "emoevent_en",
            {"emoevent_en/test.tsv": "id\tevent\ttweet\temotion\n1\tE\thi\tothers\n"},
            [("hi", ["others"])],
        ),
        (
            "emocontext",
            {"emocontext/test.txt": 'id\tturn1\tturn2\tturn3\tlabel\r\n0\t"a\tb\tc\tsad\r\n'},
            [('"a b c', ["sad"])],
        ),
    ],
)
def test_published_files_by_name_and_by_path(tmp_path, name, files, expected):
    paths = [write(tmp_path / path, text) for path, text in files.items()]
    assert pairs(load_labelled(name, data_dir=tmp_path, split="test")) == expected
    assert pairs(load_labelled(paths[0])) == expected


def test_dailydialog_gives_a_row_per_utterance(tmp_path):
    (tmp_path / "dailydialog").mkdir()
    with zipfile.ZipFile(tmp_path / "dailydialog" / "test.zip", "w") as archive:
        archive.writestr("test/dialogues_test.txt", "Hi __eou__ Yay __eou__\nA __eou__ B __eou__\n")
        archive.writestr("test/dialogues_emotion_test.txt", "0 4 \n5 \n")
    loaded = load_labelled("dailydialog", data_dir=tmp_path)
    assert list(loaded["labels"]) == [["neutral"], ["happiness"], ["sadness"], []]
    assert list(loaded["group"]) == ["1", "1", "2", "2"]


def test_a_damaged_published_file_is_named(tmp_path):
    write(tmp_path / "goemotions" / "train.tsv", "text\t99\tab1\n")
    with pytest.raises(InputError, match=r"train\.tsv is not in its published form"):
        load_labelled("goemotions", data_dir=tmp_path)


def test_a_name_without_a_data_folder_goes_to_the_hub(monkeypatch):
    features = Features(text=Value("string"), labels=List(ClassLabel(names=GOEMOTIONS_LABELS)))
    rows = Dataset.from_dict({"text": ["hi"], "labels": [[27, 2]]}, features)
    hub = {("google-research-datasets/go_emotions", "simplified"): DatasetDict(validation=rows)}
    monkeypatch.delenv("AURA_QA_DATA_DIR", raising=False)
    monkeypatch.setattr(datasets, "load_dataset", lambda *key, revision: hub[key])
    assert pairs(load_labelled("goemotions", split="dev")) == [("hi", ["anger", "neutral"])]
    with pytest.raises(InputError, match="several splits"):
        load_labelled("goemotions")


@pytest.mark.parametrize(
    ("name", "row", "label"),
    [
        ("isear", {"emotion": "joy", "content": "We \\nwon.", "Unnamed: 2": None}, "joy"),
        ("sst5", {"text": "We won.", "label": 3, "label_text": "positive"}, "positive"),
        ("dailydialog", {"dialog": [" We won. "], "act": [1], "emotion": [4]}, "happiness"),
        ("sarc", {"label": 1, "comment": "We won.", "parent_comment": "Lost again?"}, "1"),
    ],
)
def test_third_party_copies_are_read_in_their_own_columns(monkeypatch, name, row, label):
    splits = DatasetDict(dict.fromkeys(("train", "sft_train"), Dataset.from_list([row])))
    monkeypatch.delenv("AURA_QA_DATA_DIR", raising=False)
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: splits)
    assert pairs(load_labelled(name, split="train")) == [("We won.", [label])]
