"""Answers and LLM replies from `generate`, in padded batches of similar length."""

from collections import defaultdict

import torch
from transformers import StoppingCriteriaList

from aura_qa.core.journal import chunks
from aura_qa.models.replies import RawReply
from aura_qa.reading.answering import MAX_ANSWER_TOKENS
from aura_qa.reading.prompt import QAPrompt

_LIKELIEST = 20


def _generate(model, tokenizer, prompts, *, one_line=False, **options):
    """The new tokens, and the whole output."""
    seq2seq = model.config.is_encoder_decoder
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer.pad(
        {"input_ids": prompts}, padding_side="right" if seq2seq else "left", return_tensors="pt"
    ).to(model.device)
    start = 1 if seq2seq else inputs["input_ids"].shape[1]

    def ends_a_line(ids, _scores, **_):
        texts = tokenizer.batch_decode(ids[:, start:])
        return torch.tensor(["\n" in text.lstrip() for text in texts], device=ids.device)

    if one_line:
        options["stopping_criteria"] = StoppingCriteriaList([ends_a_line])
    output = model.generate(**inputs, return_dict_in_generate=True, **options)
    return output.sequences[:, start:], output


def stock_answers(model, tokenizer, rows, batch_size):
    encoded = QAPrompt(tokenizer).encode(rows["context"], rows["question"])
    prompts, answers = [one.ids.tolist() for one in encoded], {}
    order = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))
    for batch in chunks(order, batch_size):
        some = [prompts[row] for row in batch]
        new, _ = _generate(
            model, tokenizer, some, one_line=True, max_new_tokens=MAX_ANSWER_TOKENS, do_sample=False
        )
        texts = tokenizer.batch_decode(new, skip_special_tokens=True)
        answers.update(zip(batch, texts, strict=True))
    return [answers[row].strip().partition("\n")[0].strip() for row in range(len(prompts))]


def stock_replies(chat, requests, yes_no, deliver, batch_size):
    """In place of `LocalChat.run`. A vote takes one token, and a batch its largest cap."""
    prompts, by_temperature = chat.encode(requests), defaultdict(list)
    for row in sorted(range(len(prompts)), key=lambda row: len(prompts[row])):
        by_temperature[requests[row].temperature].append(row)
    for temperature, rows in by_temperature.items():
        options = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        for batch in chunks(rows, batch_size):
            caps = [1 if yes_no else requests[row].max_tokens for row in batch]
            new, output = _generate(
                chat._model,
                chat._tokenizer,
                [prompts[row] for row in batch],
                max_new_tokens=max(caps),
                do_sample=bool(temperature),
                # A build ranks a plain writer's questions by their probability.
                output_logits=yes_no or not chat._tokenizer.chat_template,
                **options,
            )
            for place, (row, cap) in enumerate(zip(batch, caps, strict=True)):
                logits = [step[place] for step in output.logits or ()]
                deliver(row, _reply(chat._tokenizer, new[place, :cap].tolist(), logits, yes_no))


def _reply(tokenizer, tokens, logits, yes_no):
    if has_ended := tokenizer.eos_token_id in tokens:
        tokens = tokens[: tokens.index(tokenizer.eos_token_id) + 1]
    text = tokenizer.decode(tokens, skip_special_tokens=True)
    logs = torch.stack(logits[: len(tokens)]).float().log_softmax(-1) if logits else None
    if yes_no:
        values, ids = logs[0].topk(_LIKELIEST)
        words = tokenizer.batch_decode(ids[:, None])
        first = dict(reversed([*zip(words, values.tolist(), strict=True)]))
        return RawReply(text, first_token=first)
    confidence = float(logs[range(len(tokens)), tokens].mean().exp()) if logits else None
    return RawReply(text, "stop" if has_ended else "length", confidence=confidence)
