"""Greedy answers from a local model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aura_qa.core.errors import InputError
from aura_qa.models.chat_format import stop_ids
from aura_qa.models.generation import generate_greedy
from aura_qa.models.loading import Model, token_limit
from aura_qa.reading.prompt import QAPrompt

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
    journal: Path | None = None,
) -> list[Answer]:
    """An answer ends at the end of the turn, the end of its first line, or `max_new_tokens`.

    A prompt that the model cannot hold is not cut, since any cut could decide the score.
    """
    if max_new_tokens < 1:
        raise InputError(f"max_new_tokens cannot be {max_new_tokens}; give 1 or more.")
    stops = stop_ids(model, prompt.tokenizer)

    def text_of(reply: list[int]) -> str:
        kept = [token for token in reply if token not in stops]
        return str(prompt.tokenizer.decode(kept, skip_special_tokens=True)).lstrip()

    room = token_limit(model) - (0 if model.config.is_encoder_decoder else max_new_tokens)
    encoded = prompt.encode(contexts, questions)
    fitting = {row: item.ids.tolist() for row, item in enumerate(encoded) if len(item.ids) <= room}
    replies = generate_greedy(
        model,
        list(fitting.values()),
        max_new_tokens=max_new_tokens,
        is_finished=lambda reply: reply[-1] in stops or "\n" in text_of(reply),
        description="Answering",
        journal=journal,
    )
    answers = [Answer(None, "too_long")] * len(encoded)
    for row, reply in zip(fitting, replies, strict=True):
        answers[row] = Answer(text_of(reply).partition("\n")[0].strip())
    return answers
