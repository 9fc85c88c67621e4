"""Greedy answers from a local model or an LLM on a server."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.generation import Prompt, generate_greedy
from aura_qa.models.llm import LLM, is_remote
from aura_qa.models.loading import Model
from aura_qa.models.prompts import fill
from aura_qa.models.reasoning import ReplyWriter
from aura_qa.models.replies import RawReply, Request, final_answer, is_refusal
from aura_qa.reading.prompt import QAPrompt, checked_template

MAX_ANSWER_TOKENS = 16
ANSWERED = "answered"


@dataclass(frozen=True)
class Answer:
    """`text` is None unless `status` is `answered`; the status then gives the reason."""

    text: str | None
    status: str = ANSWERED


def answer_questions(
    model: Model,
    prompt: QAPrompt,
    contexts: Sequence[str],
    questions: Sequence[str],
    *,
    max_new_tokens: int = MAX_ANSWER_TOKENS,
    reasoning_tokens: int = LLMFlags.reasoning_tokens,
    journal: Path | None = None,
) -> list[Answer]:
    """An answer ends at the end of the turn, the end of its first line, or `max_new_tokens`.

    A model that reasons first gets `reasoning_tokens` more. A prompt that the model cannot hold is
    not cut, since any cut could decide the score.
    """
    passes = count()

    def decode(prompts: Mapping[int, Prompt]) -> Iterable[tuple[int, list[int]]]:
        replies = generate_greedy(
            model,
            list(prompts.values()),
            description="Answering",
            journal=journal and journal / f"pass-{next(passes)}",
        )
        return zip(prompts, replies, strict=True)

    encoded = {
        row: item.ids.tolist() for row, item in enumerate(prompt.encode(contexts, questions))
    }
    writer = ReplyWriter(model, prompt.tokenizer, reasoning_tokens)
    caps = dict.fromkeys(encoded, max_new_tokens)
    replies = dict(writer.write(encoded, decode, caps, one_line=True))
    return [_local_answer(replies[row]) for row in encoded]


def ask_llm(
    llm: LLM,
    template: str | None,
    contexts: Sequence[str],
    questions: Sequence[str],
    *,
    max_new_tokens: int = MAX_ANSWER_TOKENS,
) -> list[Answer]:
    """An answer is a reply's first line. One that a server cut off is counted, not scored."""
    template = checked_template(template)
    requests = [
        Request(fill(template, context=context, question=question), max_tokens=max_new_tokens)
        for context, question in zip(contexts, questions, strict=True)
    ]
    replies = llm.complete(requests, description="Answering")
    answers = []
    for reply, context in zip(replies, contexts, strict=True):
        text = reply.text or ("" if is_remote(llm.name) else reply.partial)
        if is_refusal(text) and not is_refusal(context):
            answers.append(Answer(None, "refused"))
        else:
            answers.append(Answer(_first_line(text)) if text else Answer(None, reply.status))
    return answers


def _local_answer(raw: RawReply) -> Answer:
    if raw.content is None:
        return Answer(None, raw.finish)
    text = final_answer(raw.content)
    return Answer(None, "cut_off") if text is None else Answer(_first_line(text))


def _first_line(text: str) -> str:
    return text.lstrip().partition("\n")[0].strip()
