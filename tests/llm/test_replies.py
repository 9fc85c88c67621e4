import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.prompts import fill, load_prompts
from aura_qa.models.replies import RawReply, Reply, read_reply, read_vote


@pytest.mark.parametrize(
    ("content", "finish", "expected"),
    [
        ("<think>Rome?</think>\n\nParis", "stop", Reply("Paris")),
        ("Rome?</think>Paris", "stop", Reply("Paris")),
        ("[THINK]Rome?[/THINK]Paris", "stop", Reply("Paris")),
        ("<|channel>thought\nRome?<channel|>Paris", "stop", Reply("Paris")),
        ("<think>Rome?", "stop", Reply(None, "cut_off")),
        ("<think>Rome?", "length", Reply(None, "cut_off")),
        ("<think>Rome?</think>Par", "length", Reply(None, "cut_off", "Par")),
        ("<think>Rome?</think>", "stop", Reply(None, "malformed")),
        (None, "length", Reply(None, "cut_off")),
        (None, "stop", Reply(None, "malformed")),
        ("Par", "content_filter", Reply(None, "refused")),
    ],
)
def test_a_reply_is_the_final_answer_or_a_named_failure(content, finish, expected):
    assert read_reply(RawReply(content, finish)) == expected


@pytest.mark.parametrize(
    ("verdict", "replies"),
    [
        ("yes", ["Yes", "**yes**", "Answer: Yes.", "Yes, no doubt.", "The answer is yes"]),
        ("no", ["No.", "NO", "No, it is not.", "No it does not", "No - it is calm", "No\nCalm."]),
        ("unknown", ["Maybe", "Yesterday", "Not sure", "No one knows", "Yes and no", "yes/no"]),
    ],
)
def test_a_reply_that_is_neither_yes_nor_no_is_unknown(verdict, replies):
    assert {reply: read_vote(RawReply(reply)).verdict for reply in replies} == dict.fromkeys(
        replies, verdict
    )


@given(st.text(), st.sampled_from(["<think>", ""]))
def test_a_yes_inside_the_reasoning_is_no_vote(thoughts, opening):
    reasoning, first_token = f"{opening}Yes {thoughts}", {"Yes": 0.0}
    closed = read_vote(RawReply(f"{reasoning}</think>No", first_token=first_token))
    assert (closed.verdict, closed.probability) == ("no", 0.0)
    cut = read_vote(RawReply(reasoning, "length", first_token=first_token))
    assert (cut.verdict, cut.probability, cut.status) == ("unknown", None, "cut_off")


def test_the_probability_is_yes_against_no_over_all_spellings():
    shares = {"Yes": 0.5, " yes": 0.1, "No": 0.2, "The": 0.2}
    raw = RawReply("Yes", first_token={token: math.log(p) for token, p in shares.items()})
    assert read_vote(raw).probability == pytest.approx(0.6 / 0.8)


@given(st.text(alphabet="{}\\1ab"), st.text(alphabet="{}\\1ab"))
def test_text_in_a_prompt_stays_text(first, second):
    assert fill("{a}|{b}|{c}", a=first, b=second) == f"{first}|{second}|{{c}}"


@pytest.mark.parametrize(
    ("content", "message"),
    [("ask: Is it?", "lacks {text}"), ("aks: x", "use one of ask"), ("ask: [1]", "not text")],
)
def test_a_bad_prompt_file_is_named(tmp_path, content, message):
    (tmp_path / "prompts.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_prompts({"ask": "{text}?"}, tmp_path / "prompts.yaml")


@pytest.mark.parametrize(
    "flags", [{"price": ("2.5",)}, {"concurrency": 0}, {"max_cost": math.nan}, {"max_cost": -1}]
)
def test_bad_flags_are_named(flags):
    with pytest.raises(InputError, match=next(iter(flags)).replace("_", "-")):
        LLMFlags(**flags)
