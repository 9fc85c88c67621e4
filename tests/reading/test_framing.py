import pytest
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import EMOTIONS, InputError, rewrite
from aura_qa.tones.framing import frame, phrase_bank

SENTENCES = ["Dr. Oak left.", "It cost $3.50!", "Cook: why?", "Ça va.", "no stop", "{a} <b>"]
passages = st.lists(
    st.tuples(st.sampled_from(SENTENCES), st.sampled_from([" ", "\n", "  "])),
    min_size=1,
    max_size=40,
).map(lambda parts: "".join(map("".join, parts)).strip())


def phrases(tone, use):
    return [
        text for kind in phrase_bank(tone, use).values() for same in kind.values() for text in same
    ]


def test_the_bank_is_large_and_no_phrase_is_in_two_places():
    everything = [
        text for tone in EMOTIONS for use in ("train", "test") for text in phrases(tone, use)
    ]
    assert len(set(everything)) == len(everything)
    assert all(len(phrases(tone, "train")) >= 80 for tone in EMOTIONS)
    assert not any(character.isdigit() for text in everything for character in text)


@given(passages, st.sampled_from(["train", "test"]), st.integers(0, 99))
def test_removing_the_phrases_gives_the_passage_back(passage, use, seed):
    variants = frame(passage, EMOTIONS, phrases=use, seed=seed)
    [words] = {len(text.split()) for text in variants.values()}
    assert 12 <= words - len(passage.split()) <= max(34, len(passage.split())) or words < 24
    for tone, text in variants.items():
        for phrase in sorted(phrases(tone, use), key=len, reverse=True):
            text = text.removesuffix(f" {phrase}").replace(f"{phrase} ", "")
        assert text == passage


@given(st.integers(0, 99))
def test_an_answer_that_spans_sentences_stays_whole(seed):
    passage = "We ate. Then we slept. It rained. Nobody came."
    variants = frame(passage, ["joy"], answers=["ate. Then we slept. It"], seed=seed)
    assert "ate. Then we slept. It" in variants["joy"]


def test_rewrite_gives_a_row_per_tone_and_depends_on_no_other_row(questions):
    rows = questions.add_column("note", range(len(questions)))
    variants = rewrite(rows, tones=["Happy", "sad"])
    assert variants["tone"] == ["original", "joy", "sadness"] * len(rows)
    for name in ("id", "group", "answers", "note"):
        assert variants[name] == [value for value in rows[name] for _ in range(3)]
    assert variants[1]["context"] == variants[4]["context"] != variants[0]["context"]
    assert rewrite(rows.select([2, 3]), tones=["joy"])[1] == variants[7]


def test_unknown_tones_and_existing_variants_are_refused(questions, variants):
    with pytest.raises(InputError, match="rude"):
        rewrite(questions, tones=["rude"])
    with pytest.raises(InputError, match="tone column"):
        rewrite(variants)
