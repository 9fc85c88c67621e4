import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pytest
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import EMOTIONS, InputError, load_qa
from aura_qa.data.groups import sample_groups, split_groups
from aura_qa.data.qa import as_qa, load_train_and_test
from aura_qa.data.qa_forms import answer_texts

HEADER = ["context", "question", "answer"]
ROWS = [
    ['The café, "Léa\'s", opened;\nit has 007 seats.', "How many seats?", "007"],
    ["Tea costs 3.50 | cake is NA.", "What does tea cost?", "3.50"],
    ["Tea costs 3.50 | cake is NA.", "And cake?", "NA"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, merged=None):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    book.save(data)
    return data.getvalue()


def parquet(records):
    data = io.BytesIO()
    Dataset.from_list(records).to_parquet(data)
    return data.getvalue()


def zipped(text):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("inner.json", text)
    return data.getvalue()


def saved(folder, name, content):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def triples(dataset):
    return [[row["context"], row["question"], *row["answers"]] for row in dataset]


CLEAN = delimited([HEADER, *ROWS])
UNTIDY = [
    ["Reading quiz, week two"],
    [],
    [" Passage ", "QUESTION", "Gold Answer"],
    ROWS[0],
    ["", "", ""],
    *ROWS[1:],
]
SQUAD = [
    {
        "context": context,
        "qas": [{"id": question, "question": question, "answers": [{"text": answer}] * 2}],
    }
    for context, question, answer in ROWS
]
MRQA = [
    {"context": context, "qas": [{"qid": question, "question": question, "answers": [answer]}]}
    for context, question, answer in ROWS
]
RETRIEVED = [
    {
        "question": question,
        "answers": [answer],
        "ctxs": [{"text": "No.", "isgold": False}, {"text": context}],
    }
    for context, question, answer in ROWS
]
FILES = {
    "plain.csv": lambda: CLEAN,
    "semicolons.CSV": lambda: delimited([HEADER, *ROWS], delimiter=";"),
    "tabs.tsv": lambda: delimited([HEADER, *ROWS], delimiter="\t", lineterminator="\n"),
    "marked.csv": lambda: CLEAN.encode("utf-8-sig"),
    "wide.csv": lambda: CLEAN.encode("utf-16"),
    "windows.csv": lambda: CLEAN.replace("\nit", "\r\nit").encode("cp1252"),
    "untidy.csv": lambda: delimited(UNTIDY, delimiter=";"),
    "untidy.xlsx": lambda: workbook([["Notes"]], UNTIDY),
    "merged.xlsx": lambda: workbook([[], HEADER, *ROWS], merged="A4:A5"),
    "list.json": lambda: json.dumps(RECORDS, indent=1).replace('"3.50"', "3.50"),
    "lines.jsonl": lambda: "\n\n".join(map(json.dumps, RECORDS)),
    "rows.parquet": lambda: parquet(RECORDS),
    "squad.json.zip": lambda: zipped(
        json.dumps({"version": "1.1", "data": [{"paragraphs": SQUAD}]})
    ),
    "mrqa.jsonl.gz": lambda: gzip.compress(
        "\n".join(map(json.dumps, [{"header": {}}, *MRQA])).encode()
    ),
    "retrieved.jsonl": lambda: "\n".join(map(json.dumps, RETRIEVED)),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_clean_rows(tmp_path, name):
    rows = load_qa(saved(tmp_path, name, FILES[name]()))
    assert triples(rows) == ROWS
    assert len(set(rows["id"])) == 3
    assert rows["group"][0] != rows["group"][1] == rows["group"][2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", "", "no rows"),
        ("header.csv", "context,question,answer\n", "no rows"),
        (
            "missing.csv",
            "context,prompt,answer\na,b,c\n",
            "no 'question' column.*--column question=",
        ),
        ("ragged.csv", "context,question,answer\na, b,c,d\n", "Row 2 .* more cells"),
        ("quote.csv", 'context,question,answer\n"a,b,c\nd,e,f\n', "stray quote"),
        ("twice.csv", "context,question,answer,answer\na,b,c,d\n", "two columns named"),
        ("broken.jsonl", '{"a": 1}\n{"a": \n', "not valid JSON"),
        ("bare.json", "[1, 2]", "bare values"),
        ("fake.parquet", "text", "cannot be read"),
        ("fake.xlsx", "text", "cannot be read"),
        ("two.xlsx", workbook([HEADER, *ROWS], [HEADER, *ROWS]), "sheets .*--subset"),
        ("notes.pdf", "text", "file type"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-8:] else "",
)
def test_bad_files_get_a_message_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        load_qa(saved(tmp_path, name, content))


def test_a_missing_file_is_not_looked_for_on_the_hub():
    with pytest.raises(InputError, match="does not exist"):
        load_qa("questions.csv")


def test_quotes_in_an_unquoted_tsv_stay_text(tmp_path):
    path = saved(tmp_path, "a.tsv", 'context\tquestion\tanswer\n"Go," he said.\tWho?\the\n')
    assert triples(load_qa(path)) == [['"Go," he said.', "Who?", "he"]]


@given(
    st.lists(st.text(min_size=1).map(str.strip).filter(lambda x: x and "\r" not in x), unique=True)
)
def test_printed_answer_lists_are_read_back(answers):
    for cell in (json.dumps(answers), repr(answers), f"[{' '.join(map(repr, answers))}]"):
        assert answer_texts(cell) == answers
    assert answer_texts(repr({"text": answers, "answer_start": [3]})) == answers


def test_brackets_in_an_answer_stay_text():
    assert answer_texts("[1] in the notes") == ["[1] in the notes"]
    assert answer_texts("[sic]") == ["[sic]"]


def test_named_columns_win_and_others_pass_through(tmp_path):
    path = saved(tmp_path, "a.csv", "context,Body,question,answer,Emotion,note\nx,y,q,,Happy,n\n")
    [row] = load_qa(path, columns={"context": "body"})
    expected = {"context": "y", "source_context": "x", "answers": [], "emotion": "joy", "note": "n"}
    assert row.items() >= expected.items()


def test_repeated_ids_are_told_apart_and_variants_stay_together():
    rows = [
        {"id": "q", "context": f"{tone} {n}", "question": f"{n}?", "answers": ["a"], "tone": tone}
        for n in (1, 2)
        for tone in ("Sad", "")
    ]
    loaded = as_qa(Dataset.from_list(rows)).to_dict()
    assert loaded["id"] == ["q", "q", "q#2", "q#2"]
    assert loaded["tone"] == ["sadness", "original"] * 2
    assert loaded["group"][0] == loaded["group"][1] != loaded["group"][2]
    assert as_qa(Dataset.from_dict(loaded)).to_dict() == loaded


@pytest.mark.parametrize("layout", ["files", "saved"])
def test_splits_are_never_merged(tmp_path, layout):
    parts = {"train": RECORDS[:1], "dev": RECORDS[1:]}
    if layout == "saved":
        DatasetDict({name: Dataset.from_list(rows) for name, rows in parts.items()}).save_to_disk(
            tmp_path
        )
    else:
        for name, rows in parts.items():
            saved(tmp_path, f"quiz_{name}.json", json.dumps(rows))
    with pytest.raises(InputError, match="several splits"):
        load_qa(tmp_path)
    assert triples(load_qa(tmp_path, split="dev")) == ROWS[1:]
    assert triples(load_qa(tmp_path, purpose="test")) == ROWS[1:]
    assert list(map(triples, load_train_and_test(tmp_path))) == [ROWS[:1], ROWS[1:]]


def test_known_sets_load_from_their_published_files(tmp_path, monkeypatch):
    tweet = {"Question": "who", "Answer": ["me", "me"], "Tweet": "It was me.", "qid": "t1"}
    saved(tmp_path, "tweetqa/dev.json", json.dumps([tweet]))
    lines = [
        {"speakers": ["Cook", "Porter"], "utterance": "Soup !"},
        {"speakers": ["#NOTE#"], "utterance": "( exit )"},
    ]
    scene = {
        "utterances:": lines,
        "qas": [{"id": "f1", "question": "What ?", "answers": [{"answer_text": "Soup"}]}],
    }
    saved(
        tmp_path,
        "friendsqa/friendsqa_tst.json",
        json.dumps({"data": [{"title": "s1", "paragraphs": [scene]}]}),
    )
    assert triples(load_qa("TweetQA", split="test", data_dir=tmp_path)) == [
        ["It was me.", "who", "me"]
    ]
    monkeypatch.setenv("AURA_QA_DATA_DIR", str(tmp_path))
    assert triples(load_qa("friendsqa")) == [
        ["Cook, Porter: Soup !\n#NOTE#: ( exit )", "What ?", "Soup"]
    ]
    with pytest.raises(InputError, match="no train split"):
        load_qa("tweetqa", purpose="train")
    with pytest.raises(InputError, match="--data-dir"):
        load_qa("squad")


def test_known_sets_map_their_hub_splits_and_columns(monkeypatch):
    def rows(split):
        subsets = ["SQuAD", "NaturalQuestionsShort"]
        return Dataset.from_dict(
            {"subset": subsets, "context": subsets, "question": [split] * 2, "answers": [["a"]] * 2}
        )

    hub = {
        "mrqa-workshop/mrqa": DatasetDict(
            {name: rows(name) for name in ("train", "validation", "test")}
        )
    }
    monkeypatch.delenv("AURA_QA_DATA_DIR", raising=False)
    monkeypatch.setattr("datasets.load_dataset", lambda name, *_, **__: hub[name])
    assert triples(load_qa("natural-questions", split="test")) == [
        ["NaturalQuestionsShort", "validation", "a"]
    ]


def test_the_sample_has_every_tone_with_its_answer():
    train, test = load_train_and_test("sample")
    assert not set(train["group"]) & set(test["group"])
    rows = train.to_list() + test.to_list()
    passages = len({row["group"] for row in rows})
    assert passages >= 40
    assert len({row["context"] for row in rows}) * 2 == len(rows) == passages * 20
    assert {row["tone"] for row in rows} == {"original", *EMOTIONS}
    assert all(row["answers"][0].lower() in row["context"].lower() for row in rows)


@given(
    st.lists(st.sampled_from("abcdefg"), min_size=2, max_size=30).filter(lambda x: len(set(x)) > 1),
    st.integers(1, 30),
)
def test_samples_and_splits_keep_groups_whole(groups, size):
    dataset = Dataset.from_dict({"group": groups})
    sample, rest, held_out = (
        part.to_dict()["group"]
        for part in (sample_groups(dataset, size), *split_groups(dataset, size))
    )
    assert sample == [group for group in groups if group in sample]
    assert len(sample) >= min(size, len(groups))
    assert rest and held_out and not set(rest) & set(held_out)
    assert sorted(rest + held_out) == sorted(groups)
