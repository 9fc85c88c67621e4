"""A model's chat markup, and keeping users' text from being read as that markup."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from jinja2 import TemplateError

from aura_qa.models.loading import Model, Tokenizer
from aura_qa.models.replies import Request, closing_tag, has_reasoning

_REPLY_MARK = "\ue002"
# Llama 3.1's own. Many templates write today's, and every prompt would change overnight.
_DATE = date(2024, 7, 26)
_READS_CLOCK = re.compile(r"""strftime_now(\(\s*(["']).*?\2\s*\))""")


def render_turn(tokenizer: Tokenizer, message: str, system: str = "") -> str:
    """The chat template around one user message, up to where the answer starts."""
    turns = Request(message, system).messages()
    try:
        prompt = _render(tokenizer, turns)
    except TemplateError:
        if not system:
            raise
        return render_turn(tokenizer, f"{system}\n\n{message}")  # the template has no such role
    with suppress(TemplateError):  # the template takes no answer
        prompt += _around_answer(tokenizer)[0]
    return prompt


def end_of_reasoning(tokenizer: Tokenizer) -> str:
    """The tag that a reply owes if the template opens the reasoning itself, else nothing."""
    if not tokenizer.chat_template:
        return ""
    return closing_tag(render_turn(tokenizer, _REPLY_MARK).rpartition(_REPLY_MARK)[2])


def end_of_turn_id(tokenizer: Tokenizer) -> int:
    """The token that closes a reply: the chat template's if it has one, else end-of-text."""
    if tokenizer.chat_template:
        added = tokenizer.added_tokens_decoder
        for token in tokenizer.encode(_around_answer(tokenizer)[1], add_special_tokens=False):
            if token in added and added[token].content.strip():
                return int(token)
    return int(tokenizer.eos_token_id)


def stop_ids(model: Model, tokenizer: Tokenizer) -> frozenset[int]:
    own = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    ids = [
        end_of_turn_id(tokenizer),
        tokenizer.eos_token_id,
        *(own if type(own) is list else [own]),
    ]
    return frozenset(token for token in ids if token is not None)


def markup_escaper(tokenizer: Tokenizer) -> Callable[[str], str]:
    """A function that puts a zero-width space into any control token spelt out in a text."""
    markup = [
        re.escape(token.content)
        for token in tokenizer.added_tokens_decoder.values()
        if len(token.content) > 1 and (token.special or token.content[0] in "<[")
    ]
    pattern = re.compile("|".join(markup) or "(?!)")
    return lambda text: pattern.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)


def _around_answer(tokenizer: Tokenizer) -> tuple[str, str]:
    """The header that an answer needs after the generation prompt, and what follows the answer.

    A model such as gpt-oss names a channel in that header. Left to choose, it would reason.
    """
    question, answer = Request("?").messages(), {"role": "assistant", "content": _REPLY_MARK}
    prompt = _render(tokenizer, question)
    before, _, after = _render(tokenizer, [*question, answer]).rpartition(_REPLY_MARK)
    header = before[len(prompt) :] if before.startswith(prompt) else ""
    return header if header.strip() and not has_reasoning(header) else "", after


def _render(tokenizer: Tokenizer, turns: list[dict[str, str]]) -> str:
    # A template can be handed no function, so its calls to the clock are replaced in its text.
    template = _READS_CLOCK.sub(lambda call: _DATE.strftime(call[1]), tokenizer.get_chat_template())
    return str(
        tokenizer.apply_chat_template(
            turns,
            chat_template=template,
            tokenize=False,
            add_generation_prompt=turns[-1]["role"] == "user",
            enable_thinking=False,
            date_string="26 Jul 2024",
        )
    )
