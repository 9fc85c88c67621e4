import json
import math
from collections import Counter

import pytest
import torch
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import BuildRecipe, InputError, build_dataset
from aura_qa.building.answer_spans import answer_spans
from aura_qa.building.candidates import Candidate, parse_pairs
from aura_qa.building.checkers import EntailmentChecker, check, load_checker, span_support
from aura_qa.building.passages import Passage
from aura_qa.building.quotas import plan_quotas, split_books
from aura_qa.cli.main import main
from aura_qa.core.emotions import EMOTIONS
from aura_qa.core.runs import read_parquet
from aura_qa.models.llm import LLMFlags, LLMPool
from tests.llm.test_judges import save_classifier
from tests.loopback import completion, failure, serving
from tests.made_books import CUES, recipe, respond, write_books
from tests.tiny_models import tiny_model, tiny_tokenizer

_WORDS = ("key", "jar", "the mill", "Mara", "rain", "a dog", "nine", "water")


def test_a_build_is_balanced_split_by_book_and_filtered(built_folder):
    splits = load_dataset(str(built_folder))
    assert splits.num_rows == {"train": 96, "validation": 12, "test": 12}
    books = [set(rows["group"]) for rows in splits.values()]
    assert sum(map(len, books)) == len(set.union(*books))
    for rows in splits.values():
        cells = Counter((row["emotion"], row["bloom_level"], row["writer"]) for row in rows)
        assert len(cells) == 12 and len(set(cells.values())) == 1
        assert max(Counter(rows["passage_id"]).values()) <= 3
        for row in rows:
            assert row["context"].count(CUES[row["emotion"]]) == row["context"].count(".")
            assert "hard" in row["question"] and row["answers"][0][0] == str(row["bloom_level"])


def test_a_build_accounts_for_all_that_it_dropped(built_folder):
    results = json.loads((built_folder / "results.json").read_text())
    candidates = read_parquet(built_folder / "candidates.parquet").to_list()
    assert Counter(row["status"] for row in candidates) == results["candidates"]
    fates = {row["question"].split()[1]: row["status"] for row in candidates}
    assert (fates["easy"], fates["impossible"]) == ("small_right", "writer_wrong")
    assert fates["says"] == "long_answer"
    passages = read_parquet(built_folder / "passages.parquet")
    assert {tuple(row["votes"]) for row in passages if row["emotion"] == "sarcasm"} == {
        ("yes", "no")
    }
    assert "40 sarcasm" in results["summary"] and results["closed_book"]["mean"] == 0
    [point] = [point for point in results["sweep"] if point["margin"] == 0.25]
    assert sum(point["passages"].values()) == results["counts"]["passages"]


def test_a_stopped_build_repeats_no_call_and_asks_only_for_open_quotas(tmp_path, cascade_folder):
    books = write_books(tmp_path / "books", count=3)
    (books / "junk.txt").write_bytes(b"\0\1")

    def flaky(call):
        spent = failure(429, "No credit", code="insufficient_quota")
        return spent if len(server.calls) == 30 else respond(call)

    def build(name):
        pool = LLMPool(LLMFlags(concurrency=1, cache_dir=tmp_path / f"cache-{name}"))
        settings = recipe(server, cascade_folder, panel=(server.model("one"),))
        return build_dataset(books, settings, out=tmp_path / name, limit=18, pool=pool)

    with serving(flaky) as server:
        with pytest.raises(InputError, match="quota"):
            build("broken")
        resumed, paid = build("broken"), len(server.calls)
        whole = build("whole")
    assert resumed["train"].to_list() == whole["train"].to_list()
    assert paid == len(server.calls) - paid + 1
    # Two questions for each of four emotions, each from one passage.
    assert sum("Write 5" in call.user for call in server.calls[paid:]) == len(whole["train"]) == 8


def test_a_dry_run_sends_nothing_and_a_useless_writer_is_given_up(tmp_path, cascade_folder, capsys):
    books = write_books(tmp_path / "books", count=1, chapters=60)
    with serving(lambda call: "Yes") as server:
        models = f"--writers {server.model()} --small-models {server.model('small')}"
        line = (
            f"build {books} {models} --classifier {cascade_folder} --limit 1 --out {tmp_path}/out"
        )
        main([*line.split(), "--dry-run"])
        assert not server.calls and not (tmp_path / "out").exists()
        assert "5 calls" in capsys.readouterr().out
        main([*line.split(), "--dry-run", "--checkers", server.model("checker")])
        assert "openai:checker" in capsys.readouterr().out and not server.calls
        main(line.split())
    assert sum("Write 5" in call.user for call in server.calls) == 30
    assert "0 model-written questions" in capsys.readouterr().out
    assert read_parquet(tmp_path / "out/rows.parquet").column_names[:2] == ["id", "context"]


def test_a_panel_that_confirms_nothing_is_given_up(tmp_path, cascade_folder):
    books = write_books(tmp_path / "books", count=1, chapters=90)
    with serving(lambda call: "No") as server:
        settings = recipe(server, cascade_folder, panel=(server.model(),))
        build_dataset(books, settings, out=tmp_path / "out", limit=1)
    assert len(server.calls) == 20 + 50


def test_a_local_writer_without_a_chat_template_is_given_answers(tmp_path, cascade_folder):
    plain = str(tmp_path / "plain")
    tiny_model().save_pretrained(plain)
    tiny_tokenizer(chat=False).save_pretrained(plain)
    (book := tmp_path / "book.txt").write_text("And he was at the mill with a dog again. " * 3)
    with serving() as server:
        settings = BuildRecipe(
            writers=plain,
            small_models=plain,
            panel=server.model(),
            classifier=cascade_folder,
            margin=0,
        )
        built = build_dataset(book, settings, out=tmp_path / "out", limit=36)
    answers = read_parquet(built.folder.path / "candidates.parquet")["answer"]
    assert sorted(answers) == ["dog", "mill"]


def test_answer_spans_are_names_and_noun_phrases():
    text = "She gave him and Mr. Hale the brass key, and ran to the old mill with his dog."
    assert set(answer_spans(text, 9, 0)) == {"Mr. Hale", "brass key", "old mill", "dog"}


@given(
    st.lists(
        st.tuples(*[st.text("xyz 7", min_size=1).map(str.strip).filter(bool)] * 2), max_size=5
    ),
    st.sampled_from(["Q: {}?\nA: {}", '3) **Question 3:** {}?\n\n- Answer: "{}".', "q: {}? a: {}"]),
)
def test_pairs_are_read_in_any_dress(pairs, form):
    reply = "\n".join(["Here you are:", *(form.format(*pair) for pair in pairs), "Q: Unfinished?"])
    assert parse_pairs(reply) == [(f"{question}?", answer) for question, answer in pairs]


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(1, 2000), st.integers(1, 3)
)
def test_quotas_add_up_and_are_level(sizes, questions, writers):
    passages = [
        Passage(str(book), f"{book} {row}", "joy", 1)
        for book, n in enumerate(sizes)
        for row in range(n)
    ]
    splits = split_books(passages, 0)
    assert len(set(splits.values())) == min(len(sizes), 3)
    quotas = plan_quotas(passages, splits, questions, [True] * writers, 0)
    assert sum(quota.wanted for quota in quotas) == questions
    for split in {quota.split for quota in quotas}:
        own = [quota for quota in quotas if quota.split == split]
        by_emotion = [sum(x.wanted for x in own if x.emotion == name) for name in EMOTIONS]
        assert max(by_emotion) - min(by_emotion) <= 1
        assert max(x.wanted for x in own) - min(x.wanted for x in own) <= 1
        assert all(splits[one.book] == split for quota in own for one in quota.untried)


def test_the_checker_keeps_what_a_real_reader_finds():
    passage = Passage("book", "Mara left the brass key in a blue jar before dawn.", "neutral", 1.0)
    pairs = [
        ("Where did Mara leave the key?", "blue jar"),
        ("What did Mara leave in a jar?", "dawn"),
    ]
    candidates = [Candidate(passage, None, "writer", *pair) for pair in pairs]
    check([load_checker("distilbert/distilbert-base-cased-distilled-squad", LLMPool())], candidates)
    assert [one.status for one in candidates] == ["open", "unsupported"]


def test_an_nli_checker_needs_entailment_to_be_likely(tmp_path, monkeypatch):
    model = save_classifier(tmp_path, ["contradiction", "neutral", "entailment"])
    model.classifier.bias.data[2] += 6  # so that entailment leads, by more or by less
    model.save_pretrained(tmp_path)
    passage = Passage("book", "Mara left the key.", "neutral", 1.0)
    candidates = [Candidate(passage, None, "writer", "What?", word) for word in _WORDS]
    pairs = (tiny_tokenizer()(passage.text, f"What? {x}.", return_tensors="pt") for x in _WORDS)
    chances = [model(**pair).logits.softmax(-1)[0, 2].item() for pair in pairs]
    monkeypatch.setattr(EntailmentChecker, "LEAST_SUPPORT", least := sum(chances) / len(chances))
    accepted = load_checker(str(tmp_path), LLMPool()).accepts(candidates)
    assert accepted == [chance > least for chance in chances] and len(set(accepted)) == 2


def test_a_chat_checker_is_asked_about_each_answer():
    passage = Passage("book", "Mara left the {key}.", "neutral", 1.0)
    answers = ("Mara", "Tom", "?", "Ann")
    candidates = [Candidate(passage, None, "writer", "Who left?", x) for x in answers]
    sure, unsure = (
        completion("Yes", first_token={"Yes": math.log(chance), "No": math.log(1 - chance)})
        for chance in (0.96, 0.94)
    )
    replies = {"Answer: Mara": sure, "Answer: Tom": unsure, "Answer: Ann": "", "{key}": "Perhaps"}
    with serving(lambda call: next(x for cue, x in replies.items() if cue in call.user)) as server:
        check([load_checker(server.model(), LLMPool())], candidates)
    assert [one.status for one in candidates] == [
        "open",
        "unsupported",
        "unsupported",
        "unanswered",
    ]


def test_support_is_shared_with_abstaining_and_never_with_the_question():
    offsets, sides = [(0, 0), (0, 3), (0, 2), (3, 6)], [None, 0, 1, 1]
    starts, ends = [0.2, 9.0, 0.3, 0.5], [0.2, 9.0, 0.1, 0.7]
    support = span_support(torch.tensor([starts, ends]).log(), offsets, sides, "in jar", "jar")
    assert support == pytest.approx((0.3 + 0.5) * 0.7)
