import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import InputError
from aura_qa.models.llm import Reply
from goemotions_audit import add_context
from goemotions_audit.additions import Addition, read_addition
from goemotions_audit.emotion_words import banned_names, find_emotion_word
from tests.audit.stand_ins import labelled_rows
from tests.loopback import completion, serving

BANNED = banned_names(["happy", "frustration", "hate", "others"])
POST = "The bus left early, so I walked home."


@pytest.mark.parametrize(
    "word",
    [
        *BANNED,
        "angry",
        "LOVED",
        "proud",
        "grieving",
        "realised",
        "grateful",
        "happily",
        "frustrated",
    ],
)
def test_forms_of_emotion_words_are_found(word):
    assert find_emotion_word(f"So *{word}*, really.", BANNED) == word


@pytest.mark.parametrize(
    "word", ["car", "career", "careful", "glove", "danger", "saddle", "really", "hat", "others"]
)
def test_look_alikes_are_not(word):
    assert find_emotion_word(f"So {word}, really.", BANNED) is None


@pytest.mark.parametrize(
    "reply",
    [
        "It rained. I had no coat.",
        f"{POST} It rained. I had no coat.",
        f'"{POST} It rained. I had no coat."',
        f'"{POST}" "It rained. I had no coat."',
        f"Sure! Here is the edited post:\n\n{POST}\nIt rained. I had no coat.",
        "the bus left early so i walked home... It rained. I had no coat.",
        f"It rained. {POST} I had no coat.",
        "It rained. It rained. I had no coat. A third sentence is too many.",
    ],
)
def test_only_two_new_sentences_are_kept(reply):
    assert read_addition(Reply(reply), POST, BANNED) == Addition("It rained. I had no coat.")


@pytest.mark.parametrize(
    ("original", "reply", "kept"),
    [
        ("No", "No one came.", "No one came."),
        ("Wow", "Wow! Look at it go.", "Look at it go."),
        ("I love it", "I love it. Best day of the year.", "Best day of the year."),
        ("😀", "😀 What a day.", "What a day."),
        (POST, "I can't help but wonder why.", "I can't help but wonder why."),
        (POST, 'He just said "no".', 'He just said "no".'),
        (POST, "Here is the thing: I had no coat.", "Here is the thing: I had no coat."),
    ],
)
def test_stripping_takes_no_more_than_the_echo(original, reply, kept):
    assert read_addition(Reply(reply), original, BANNED).text == kept


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Reply(f'"{POST}"'), "echo"),
        (Reply("I was so angry."), "emotion_word"),
        (Reply("I'm sorry, but I can't assist with that."), "refused"),
        (Reply("I cannot create content that promotes violence."), "refused"),
        (Reply("..."), "malformed"),
        (Reply(None, "cut_off", "It rained. I had"), "cut_off"),
        (Reply(None, "cut_off", "It rained. I had no coat. And th"), "added"),
    ],
)
def test_statuses(reply, status):
    assert read_addition(reply, POST, BANNED).status == status


@given(st.text(max_size=60), st.text(min_size=1, max_size=30))
def test_any_reply_gives_one_line_or_a_reason(reply, original):
    addition = read_addition(Reply(original + reply), original, BANNED)
    assert (addition.status == "added") == bool(addition.text)
    assert "\n" not in (addition.text or "")


def test_context_is_appended_to_the_untouched_original(server):
    rows = labelled_rows(4).add_column("status", ["new"] * 4)
    added = add_context(rows, server.model("gpt-4")).to_list()
    assert added[1] == {
        **rows[1],
        "source_status": "new",
        "text": "Post 1 is plain. Guided remark on 1.",
        "original_text": "Post 1 is plain.",
        "addition": "Guided remark on 1.",
        "status": "added",
        "sample": 0,
        "model": "gpt-4",
    }
    asked = sorted(call.user for call in server.calls)
    assert "anger and surprise" in asked[0]
    assert "neutral" not in asked[2]
    assert {call.body["temperature"] for call in server.calls} == {0}


def test_a_failure_is_retried_and_then_recorded():
    def respond(call):
        if "Post 0" in call.user:
            return "Such a mess." if call.body["temperature"] else "I am angry."
        return "I am angry." if "Post 1" in call.user else completion(None, refusal="No.")

    rows = Dataset.from_list([*labelled_rows(3), {"id": "x", "text": "Hm.", "labels": []}])
    with serving(respond) as server:
        added = add_context(rows, server.model())
    assert list(added["status"]) == ["added", "emotion_word", "refused", "no_label"]
    assert list(added["text"])[1:] == list(rows["text"])[1:]
    assert len(server.calls) == 2 + 3 + 3


def test_samples_audience_and_own_prompts(server, tmp_path):
    (tmp_path / "prompts.yaml").write_text('emotion: "Make {text} sound like {labels}"')
    added = add_context(
        labelled_rows(2),
        server.model(),
        samples=3,
        audience="members of r/{forum}",
        prompts=tmp_path / "prompts.yaml",
    )
    assert [(row["id"], row["sample"]) for row in added] == [
        (id_, sample) for id_ in ("p0", "p1") for sample in range(3)
    ]
    calls = [call for call in server.calls if call.user == "Make Post 1 is plain. sound like joy"]
    assert [call.body["temperature"] for call in calls] == [0.9] * 3
    assert "members of r/forum1" in calls[0].body["messages"][0]["content"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"samples": 2, "temperature": 0}, "raise --temperature"),
        ({"samples": 0}, "--samples"),
        ({"audience": "{subreddit}"}, "'subreddit'"),
        ({"prompts": {"emotion": "Go on: {text}"}}, "lacks {labels}"),
    ],
)
def test_bad_settings_cost_no_call(server, settings, message):
    with pytest.raises(InputError, match=message):
        add_context(labelled_rows(2), server.model(), **settings)
    assert not server.calls


def test_numbered_labels_are_refused(server):
    with pytest.raises(InputError, match="'3' is a number"):
        add_context(Dataset.from_dict({"text": ["Hm."], "label": [3]}), server.model())


def test_a_reply_that_announces_its_addition_gives_only_the_addition():
    reply = Reply('The person who posted it would add: "He had a close call."')
    assert read_addition(reply, "Phew!", ()).text == "He had a close call."
