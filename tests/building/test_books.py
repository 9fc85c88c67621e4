import textwrap

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import InputError
from aura_qa.building import books
from aura_qa.building.books import read_books
from aura_qa.building.passages import SeenText, passage_spans
from aura_qa.building.prose import read_prose
from tests.made_books import FOOTER, HEADER

SENTENCES = [
    "Mr. Hale left the café at noon, and it was a long time before he came to the river.",
    "He had _not_ meant to go so far--the road was well-known to him, but the light was poor.",
    "There he sat down on the bank and waited for the ferry.[3]",
]
CLEAN = [x.replace("_", "").replace("--", "\u2014").replace("[3]", "") for x in SENTENCES]
STORY = textwrap.fill(" ".join(SENTENCES), 70)
STANZA = "The moon is on the hill,\nAnd all the fields are still;\nSo we shall go to bed."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_gutenberg_file_gives_its_prose_and_nothing_else(tmp_path, encoding, line_end):
    parts = ["CHAPTER I.", "The Ferry", STORY, "[Illustration: A boat.]", STANZA, STORY, STORY]
    text = HEADER.format("Tale") + "\n\n".join(parts) + FOOTER
    (tmp_path / "1.TXT").write_bytes(text.replace("\n", line_end).encode(encoding))
    [book] = read_books(tmp_path)
    sentences, reason = read_prose(book.text)
    assert (book.title, reason) == ("Tale", None)
    assert [one.text for one in sentences] == CLEAN * 3
    assert [at for at, one in enumerate(sentences) if one.follows_break] == [0, 3]


def test_unwrapped_text_and_datasets_of_books_are_read_too(tmp_path):
    text = "\n".join(["Chapter One", " ".join(SENTENCES), " ".join(SENTENCES)])
    Dataset.from_dict({"text": [text], "title": ["Tale"]}).to_parquet(tmp_path / "books.parquet")
    [book] = read_books(tmp_path / "books.parquet")
    assert book.title == "Tale"
    assert [one.text for one in read_prose(book.text)[0]] == CLEAN * 2


@pytest.mark.parametrize(
    ("paragraphs", "reason"),
    [
        ([STANZA] * 9 + [STORY], "verse"),
        (
            ["Jack.  I do not know what you mean by it.", "Lady Grey.  Then I shall go."] * 6,
            "a play",
        ),
        (['"I have not seen him since the day we met," she said.'] * 9 + [STORY], "dialogue"),
        (["'I don't know where he is, and I don't care,' she said."] * 9 + [STORY], "dialogue"),
        (
            ["Als er eines Morgens erwachte, lag der ganze Garten unter tiefem Schnee."],
            "not English",
        ),
        (["THE END"], "no prose"),
    ],
)
def test_other_kinds_of_book_are_left_out_with_the_reason(paragraphs, reason):
    sentences, found = read_prose("\n\n".join(paragraphs))
    assert not sentences and found.startswith(reason)


def test_a_speech_is_split_into_its_sentences():
    parts = ['"Stop!" he said.', '"It is late.', "We can't go on.\"", "'Why not?'", "She sat down."]
    assert [x.text for x in read_prose(f"{' '.join(parts)}\n\n{STORY}")[0]] == parts + CLEAN


def test_a_paragraph_with_broken_characters_is_dropped():
    broken = STORY.encode().decode("latin-1")
    assert [x.text for x in read_prose(f"{STORY}\n\n{broken}\n\nIt was \ufffd.")[0]] == CLEAN


def test_unreadable_books_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(books, "MAX_BOOK_BYTES", 1000)
    (tmp_path / "binary.txt").write_bytes(b"PK\x03\x04\0\0")
    (tmp_path / "gone.txt").symlink_to(tmp_path / "nowhere")
    (tmp_path / "large.txt").write_text(STORY * 9)
    assert [book.problem.split()[0] for book in read_books(tmp_path)] == [
        *["unreadable"] * 2,
        "over",
    ]
    with pytest.raises(InputError, match="does not exist"):
        list(read_books(tmp_path / "missing"))


@given(st.lists(st.text("ab .!?\"'-_\n", max_size=40), max_size=6))
def test_sentences_hold_only_the_books_letters_in_order(noise):
    text = "\n\n".join([STORY * 3, *noise])
    remaining = iter(text)
    letters = (x for one in read_prose(text)[0] for x in one.text if x.isalpha())
    assert all(letter in remaining for letter in letters)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["joy", "joy", "fear", None]), st.integers(1, 170), st.booleans()
        ),
        max_size=30,
    )
)
def test_passages_follow_the_margin_rule(sentences):
    emotions, words, breaks = ([one[place] for one in sentences] for place in range(3))
    spans = list(passage_spans(emotions, words, breaks))
    used = [at for span in spans for at in span]
    assert used == sorted(set(used))
    for span in spans:
        length = sum(words[at] for at in span)
        assert len({emotions[at] for at in span} - {None}) == 1 and emotions[span[-1]]
        assert not any(breaks[at] for at in span[1:])
        assert length <= 150 and (length >= 40 or len(span) >= 3)
    # A sentence that would do alone is never wasted.
    assert all(at in used for at, x in enumerate(sentences) if x[0] and 40 <= x[1] <= 150)


def test_another_edition_of_a_passage_is_a_repeat(questions):
    seen, passages = SeenText(), sorted(set(questions["context"]))
    assert not any(map(seen.repeats, passages))
    assert all(seen.repeats(f"Well, {text.upper().replace(',', ';')}") for text in passages)
