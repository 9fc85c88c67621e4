"""A local model's replies, with the token cap on the answer and room for any reasoning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from aura_qa.models.chat_format import end_of_reasoning, stop_ids
from aura_qa.models.generation import Prompt
from aura_qa.models.loading import Model, Tokenizer, token_limit
from aura_qa.models.replies import RawReply, final_answer, has_reasoning

# Continues prompts, given by row. It gives each row and its reply.
Decode = Callable[[Mapping[int, Prompt]], Iterable[tuple[int, list[int]]]]


class ReplyWriter:
    def __init__(self, model: Model, tokenizer: Tokenizer, reasoning_tokens: int) -> None:
        self._tokenizer, self._reasoning_tokens = tokenizer, reasoning_tokens
        self._limit, self._shares_limit = token_limit(model), not model.config.is_encoder_decoder
        self._stops = stop_ids(model, tokenizer)
        self._hidden = self._stops | {
            index
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special and not has_reasoning(token.content)
        }
        self.opens_reasoning = bool(end_of_reasoning(tokenizer))

    def write(
        self,
        prompts: Mapping[int, list[int]],
        decode: Decode,
        max_tokens: Mapping[int, int],
        *,
        one_line: bool = False,
    ) -> Iterator[tuple[int, RawReply]]:
        """Each row and its reply. A prompt that leaves no room for the answer is `too_long`.

        Memory is set aside for the longest reply allowed, so all rows start with the answer's cap,
        and only those that turn out to reason start again with more.
        """

        def ends(reply: list[int], answer: str) -> bool:
            return reply[-1] in self._stops or (one_line and "\n" in answer.lstrip())

        def ends_or_reasons(reply: list[int]) -> bool:
            text = self._text(reply)
            return ends(reply, text) or has_reasoning(text)

        def ends_after_reasoning(cap: int, reply: list[int]) -> bool:
            answer = (final_answer(self._text(reply)) or "").lstrip()
            length = len(self._tokenizer.encode(answer, add_special_tokens=False))
            return ends(reply, answer) or length >= cap

        fitting, reasoning = {}, {}
        for row, prompt in prompts.items():
            if self.room(prompt) >= max_tokens[row]:
                fitting[row] = Prompt(prompt, max_tokens[row], ends_or_reasons)
            else:
                yield row, RawReply(None, "too_long")
        unstarted: Iterable[tuple[int, list[int]]] = ((row, []) for row in fitting)
        for row, reply in unstarted if self.opens_reasoning else decode(fitting):
            prompt, cap = prompts[row], max_tokens[row]
            if has_reasoning(self._text(reply)):
                room = min(self.room(prompt), cap + self._reasoning_tokens)
                reasoning[row] = Prompt(prompt, room, partial(ends_after_reasoning, cap))
            else:
                yield row, self._raw(prompt, reply)
        for row, reply in decode(reasoning) if reasoning else ():
            yield row, self._raw(prompts[row], reply)

    def room(self, prompt: list[int]) -> int:
        """How many tokens the model can write after this prompt."""
        if self._shares_limit:
            return self._limit - len(prompt)
        return self._limit if len(prompt) <= self._limit else 0

    def _text(self, reply: list[int]) -> str:
        shown = [token for token in reply if token not in self._hidden]
        return ("<think>" if self.opens_reasoning else "") + str(self._tokenizer.decode(shown))

    def _raw(self, prompt: list[int], reply: list[int]) -> RawReply:
        finish = "stop" if reply[-1] in self._stops else "length"
        return RawReply(self._text(reply), finish, len(prompt), len(reply))
