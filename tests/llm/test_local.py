import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForSeq2SeqLM, T5Config

from aura_qa import evaluate_qa
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.chat_format import render_turn
from aura_qa.models.generation import sample_tokens
from aura_qa.models.llm import LLMPool, Request, open_llm
from aura_qa.models.loading import load_model
from aura_qa.models.local_chat import LocalChat
from aura_qa.reading.prompt import QAPrompt
from tests.tiny_models import VOCABULARY, save_tiny_model, tiny_model, tiny_tokenizer

TEXTS = ["The train left early.", "The train left late, and nobody knew why.", "Rain."]
THOUGHTS = "Yes, it may be so, or it may well be the other way round, so let me think again"


def prompt_ids(tokenizer, text):
    return tokenizer(render_turn(tokenizer, text), return_tensors="pt")["input_ids"]


def save_taught(folder, tokenizer, replies, architecture="llama"):
    """A tiny model that has learnt these replies by heart."""
    model = tiny_model(architecture, vocab_size=len(tokenizer), initializer_range=0.1)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(70):
        for text, reply in replies.items():
            prompt = prompt_ids(tokenizer, text)
            ids = torch.cat([prompt, torch.tensor([tokenizer.encode(reply + "<|im_end|>")])], 1)
            labels = ids.masked_fill(torch.arange(ids.shape[1]) < prompt.shape[1], -100)
            model(ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module", params=["llama", "bloom", "t5"])
def folder(request, tmp_path_factory):
    """Models that decode over a tree, over padded rows, and as an encoder-decoder."""
    path = tmp_path_factory.mktemp(request.param)
    if request.param != "t5":
        return save_tiny_model(path, request.param)
    torch.manual_seed(0)
    size = {"d_model": 32, "d_ff": 32, "num_layers": 1, "decoder_start_token_id": 0}
    config = T5Config(vocab_size=VOCABULARY, eos_token_id=2, **size)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(path)
    tiny_tokenizer().save_pretrained(path)
    return str(path)


@pytest.mark.parametrize("tokens_a_pass", [8, 1024])
def test_greedy_replies_equal_generate_one_prompt_at_a_time(
    folder, tokens_a_pass, monkeypatch, tmp_path
):
    monkeypatch.setattr("aura_qa.models.generation.tokens_a_pass", lambda _: tokens_a_pass)
    llm = LLMPool(LLMFlags(cache_dir=tmp_path)).open(folder)
    model, tokenizer = load_model(folder)
    requests = [Request(text, max_tokens=cap) for text, cap in zip(TEXTS, (6, 3, 6), strict=True)]
    for request, reply in zip(requests, llm.complete(requests), strict=True):
        ids, cap = prompt_ids(tokenizer, request.user), request.max_tokens
        tokens = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=cap)
        expected = tokenizer.decode(tokens[0, -cap:], skip_special_tokens=True).strip()
        assert (reply.text or reply.partial) == expected


def test_confidence_is_the_geometric_mean_of_the_tokens_probabilities(folder):
    model, tokenizer = load_model(folder)
    found = {}
    LocalChat(folder, 0).run([Request(x, max_tokens=4) for x in TEXTS], False, found.__setitem__)
    for row, text in enumerate(TEXTS):
        ids = prompt_ids(tokenizer, text)
        options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
        logits = model.generate(ids, attention_mask=torch.ones_like(ids), **options).logits
        expected = torch.cat(logits).log_softmax(-1).amax(-1).mean().exp()
        assert found[row].confidence == pytest.approx(float(expected), rel=1e-3)


def test_a_sample_depends_on_its_index_and_not_on_its_batch(folder, tmp_path):
    requests = [Request(t, max_tokens=6, temperature=3, sample=n) for t in TEXTS for n in (0, 1)]
    together = open_llm(folder).complete(requests)
    apart = LLMPool(LLMFlags(cache_dir=tmp_path)).open(folder)
    assert [apart.complete([request])[0] for request in requests] == together
    assert len(set(together)) == len(requests)


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_sampling_follows_the_softmax(temperature):
    logits, rows = torch.tensor([0.3, -torch.inf, 1.5, -1.0]), 2000
    draws = [(row + 0.5) / rows for row in range(rows)]
    tokens = sample_tokens(logits.repeat(rows, 1), [temperature] * rows, draws)
    shares = tokens.bincount(minlength=4) / rows
    assert shares.tolist() == pytest.approx((logits / temperature).softmax(0).tolist(), abs=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_a_vote_is_one_pass_and_equals_the_plain_softmax(tmp_path, architecture):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["Yes", "No", "Maybe"])
    taught = dict(zip(TEXTS, ["Yes", "No", "Maybe"], strict=True))
    model, _ = load_model(name := save_taught(tmp_path, tokenizer, taught, architecture))
    llm = open_llm(name)
    votes = llm.ask_yes_no([Request(text) for text in TEXTS])
    words = [tokenizer.decode([token]).strip().lower() for token in range(len(tokenizer))]
    yes, no = (torch.tensor([word == vote for word in words]) for vote in ("yes", "no"))
    for text, vote in zip(TEXTS, votes, strict=True):
        shares = model(prompt_ids(tokenizer, text)).logits[0, -1].softmax(0).detach()
        expected = shares[yes].sum() / shares[yes | no].sum()
        assert vote.probability == pytest.approx(float(expected), abs=1e-4)
    assert [vote.verdict for vote in votes] == ["yes", "no", "unknown"]
    assert llm.usage.output_tokens == len(TEXTS)


@pytest.mark.parametrize("opened_by", ["the model", "the template"])
def test_a_reasoning_model_gets_room_and_only_its_answer_counts(tmp_path, opened_by):
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"extra_special_tokens": ["<think>", "</think>"]})
    reply = f"<think>{THOUGHTS}</think>\nNo"
    if opened_by == "the template":
        tokenizer.chat_template += "{% if add_generation_prompt %}<think>{% endif %}"
        reply = reply.removeprefix("<think>")
    question = QAPrompt(tokenizer).template.format(context="Rain.", question="Dry?")
    name = save_taught(tmp_path, tokenizer, {question: reply})
    request = Request(question, max_tokens=4)
    assert open_llm(name).complete([request])[0].text == "No"
    assert open_llm(name).ask_yes_no([request])[0].verdict == "no"
    [cramped] = LLMPool(LLMFlags(reasoning_tokens=3)).open(name).ask_yes_no([request])
    assert (cramped.verdict, cramped.status) == ("unknown", "cut_off")
    rows = Dataset.from_list([{"context": "Rain.", "question": "Dry?", "answers": ["no"]}])
    result = evaluate_qa(name, rows, max_new_tokens=4, journal=tmp_path / "journal")
    assert result.metrics["exact_match"] == 1


def test_a_prompt_past_the_limit_is_named_and_the_rest_are_answered(model_folder):
    requests = [Request("rain " * 600, max_tokens=2), Request("Rain.", max_tokens=2)]
    for ask in (open_llm(model_folder).complete, open_llm(model_folder).ask_yes_no):
        assert [one.status == "too_long" for one in ask(requests)] == [True, False]


def test_cached_replies_and_dry_runs_load_no_weights(model_folder, monkeypatch, tokenizer):
    requests = [Request(text, max_tokens=2) for text in TEXTS]
    first = open_llm(model_folder).complete(requests[:2])
    monkeypatch.delattr("aura_qa.models.local_chat.load_model")
    assert open_llm(model_folder).complete(requests[:2]) == first
    dry = LLMPool(LLMFlags(dry_run=True)).open(model_folder)
    dry.complete(requests)
    assert dry.usage.input_tokens == prompt_ids(tokenizer, TEXTS[2]).shape[1]


def test_a_template_without_a_system_role_gets_it_in_the_user_turn(tokenizer):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}"
    tokenizer.chat_template = refusal + "[{{ messages[0].content }}]"
    assert render_turn(tokenizer, "Hi", "Be brief.") == "[Be brief.\n\nHi]"
