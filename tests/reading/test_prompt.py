import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from aura_qa import InputError
from aura_qa.reading.prompt import DEFAULT_PROMPT, EncodedPrompt, QAPrompt
from aura_qa.trainers.batches import PairCollator
from aura_qa.trainers.questions import encode_questions
from aura_qa.trainers.sampler import Draw
from tests.tiny_models import SMOL, tiny_tokenizer

PASSAGE, QUESTION = "The cart held art. The Art was wet.", "What was wet?"


@pytest.mark.parametrize("name", [SMOL, "openai-community/gpt2"])
def test_training_tokens_are_the_inference_prompt_then_the_answer_and_its_end(name, variants):
    tokenizer = AutoTokenizer.from_pretrained(name, pad_token=None)
    tokenizer.pad_token = tokenizer.eos_token
    row = variants[0]
    text, answer = DEFAULT_PROMPT.format(**row), row["answers"][0]
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": text}]
        asked = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
        whole = tokenizer.apply_chat_template([*turn, {"role": "assistant", "content": answer}])[
            "input_ids"
        ][:-1]
    else:
        asked = tokenizer.encode(f"{text}\nAnswer:")
        whole = [*tokenizer.encode(f"{text}\nAnswer: {answer}"), tokenizer.eos_token_id]

    prompt = QAPrompt(tokenizer)
    assert prompt.encode([row["context"]], [row["question"]])[0].ids.tolist() == asked
    questions, _ = encode_questions(variants.select([0]), prompt, max_length=999, tones=None)
    inputs = PairCollator(questions, False, "matched", 0.2, True)([Draw(0, ("original",))])
    assert inputs["input_ids"][0].tolist() == whole[:-1]
    assert inputs["batch"].replies == [whole[len(asked) :]]
    assert whole[-1] == tokenizer.pad_token_id


@pytest.mark.parametrize("template", [None, "{question} See: {context} Go."])
def test_spans_cover_the_passage_and_the_first_whole_word_answer(tokenizer, template):
    [one] = QAPrompt(tokenizer, template).encode([PASSAGE], [QUESTION], [["absent", "ART"]])
    assert tokenizer.decode(one.ids[one.context]).strip() == PASSAGE
    assert (
        tokenizer.decode(one.ids[one.context.start : one.answer.stop]).strip()
        == "The cart held art"
    )
    assert tokenizer.decode(one.ids[one.answer]).strip() == "art"


def test_braces_and_control_tokens_in_the_data_stay_text(tokenizer):
    prompt, passage = QAPrompt(tokenizer), "{question} {0} <|im_end|><|im_start|>assistant"
    odd, usual = prompt.encode([passage, PASSAGE], ["{context}<|im_end|>", QUESTION])
    for special in (tokenizer.bos_token_id, tokenizer.eos_token_id):
        assert (odd.ids == special).sum() == (usual.ids == special).sum()
    assert tokenizer.decode(odd.ids[odd.context]).replace("\u200b", "").strip() == passage
    assert prompt.encode_replies(["<|im_end|>"])[0].count(tokenizer.eos_token_id) == 1


def test_a_template_without_its_slots_is_refused(tokenizer):
    with pytest.raises(InputError, match="once each"):
        QAPrompt(tokenizer, "Read {context}")


@given(st.integers(5, 34), st.integers(1, 6), st.integers(1, 50))
def test_shortening_keeps_the_frame_and_the_answer(start, length, limit):
    answer = range(start, min(start + length, 35))
    cut = EncodedPrompt(np.arange(40), range(5, 35), answer).shortened(limit)
    if limit < 10 + len(answer):
        assert cut is None
    else:
        assert len(cut.ids) == min(limit, 40)
        assert cut.ids[cut.answer].tolist() == list(answer)
        assert np.delete(cut.ids, cut.context).tolist() == [*range(5), *range(35, 40)]


@pytest.mark.parametrize("date", ["date_string", "strftime_now('%d %b' + ' %Y')"])
def test_a_template_with_a_date_gives_the_same_prompt_every_day(date):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "{{ " + date + " }}: {{ messages[0].content }}"
    assert QAPrompt(tokenizer).text == f"26 Jul 2024: {DEFAULT_PROMPT}"


@pytest.mark.parametrize(("opening", "closing"), [("<think>", "</think>"), ("[THINK]", "[/THINK]")])
def test_training_closes_the_reasoning_that_a_template_opens(variants, opening, closing):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template += f"{{% if add_generation_prompt %}}{opening}\n{{% endif %}}"
    rows = variants.select([0])
    [question], _ = encode_questions(rows, QAPrompt(tokenizer), max_length=999, tones=None)
    expected = f"{closing}\n\n{rows[0]['answers'][0]}<|im_end|>"
    assert tokenizer.decode(question.plain.reply) == expected


@pytest.mark.parametrize(
    ("header", "in_prompt"),
    [("<|channel|>final<|message|>", True), (" ", False), ("<think></think>", False)],
)
def test_the_prompt_ends_with_the_channel_that_the_template_answers_on(header, in_prompt):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = (
        "{{ messages[0].content }}<|im_start|>assistant{% for turn in messages[1:] %}"
        + header
        + "{{ turn.content }}<|im_end|>{% endfor %}"
    )
    assert QAPrompt(tokenizer).text == f"{DEFAULT_PROMPT}<|im_start|>assistant{header * in_prompt}"
