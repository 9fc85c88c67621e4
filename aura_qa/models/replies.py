"""What is asked of an LLM, what it sends back, and how that is read."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

Status = Literal["ok", "cut_off", "refused", "malformed", "too_long", "planned"]
Verdict = Literal["yes", "no", "unknown"]

_THINK_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel>": "<channel|>",
}
_THINK_START = re.compile("|".join(map(re.escape, _THINK_TAGS)))
_THINK_END = re.compile("|".join(map(re.escape, _THINK_TAGS.values())))
_OPENING_VOTE = re.compile(
    r"[\W_]*(?:(?:the )?(?:final )?answer[\W_]+(?:is\W+)?)?(yes|no)(?![^\W_])", re.I
)
# "No one would..." and "Yes and no" open with the word and are not votes.
_NOT_A_VOTE = re.compile(r"(?:\s*/\s*|\s+(?:and|or)\s+)(?:yes|no)\b|-\w", re.I)
_REFUSAL = re.compile(
    r"\bas an? (ai|language model)\b"
    r"|\bi( am|'m)? (can ?not|can't|won't|will not|unable to|not able to) "
    r"(help (you )?with|assist|comply|fulfil|rewrite|do that|continue (with )?(this|that|your) "
    r"(request|post|text)|(provide|create|generate|write) (content|a rewrit|a response|that|this))",
    re.I,
)


@dataclass(frozen=True)
class Request:
    """One user turn. `max_tokens` bounds the answer; room for reasoning is added to it.

    Requests that differ only in `sample` are separate draws. The same one is never paid for twice.
    """

    user: str
    system: str = ""
    max_tokens: int = 256
    temperature: float = 0.0
    sample: int = 0

    def messages(self) -> list[dict[str, str]]:
        turns = [("system", self.system)] if self.system else []
        return [{"role": role, "content": text} for role, text in [*turns, ("user", self.user)]]


@dataclass(frozen=True)
class Reply:
    """`text` is the final answer without reasoning, and None unless `status` is `ok`.

    `partial` is the start of an answer that was `cut_off`. `planned` stands for a call that a dry
    run counted and did not make: do not retry it. `confidence` is the geometric mean of a local
    model's probabilities for its tokens.
    """

    text: str | None
    status: Status = "ok"
    partial: str = ""
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Vote:
    """`probability` is that of yes against no: 1 or 0 from a server that gives no logprobs."""

    verdict: Verdict
    probability: float | None
    status: Status = "ok"


@dataclass(frozen=True)
class RawReply:
    """A reply before parsing, which is what the cache keeps.

    `finish` is a server's finish reason, or one of `refused`, `malformed` and `too_long`.
    `first_token` has the log probabilities of the likeliest first tokens, `rejected` the
    parameters that a server would not take, and `room` the reasoning tokens that it was allowed.
    """

    content: str | None
    finish: str = "stop"
    input_tokens: int = 0
    output_tokens: int = 0
    first_token: Mapping[str, float] = field(default_factory=dict)
    rejected: Sequence[str] = ()
    room: int | None = None
    confidence: float | None = None


def final_answer(content: str) -> str | None:
    """What follows any reasoning, or None while the reasoning is still open."""
    answer = _THINK_END.split(content)[-1]
    return None if _THINK_START.search(answer) else answer


def closing_tag(content: str) -> str:
    """The tag that would end the reasoning that is still open, if any is."""
    opened = _THINK_START.search(_THINK_END.split(content)[-1])
    return _THINK_TAGS[opened[0]] if opened else ""


def has_reasoning(content: str) -> bool:
    return bool(_THINK_START.search(content) or _THINK_END.search(content))


def is_refusal(text: str) -> bool:
    """Whether the words decline a task. Most servers send that as an ordinary reply."""
    return bool(_REFUSAL.search(text.replace("\u2019", "'")))


def read_reply(raw: RawReply | None) -> Reply:
    if raw is None:
        return Reply(None, "planned")
    if raw.finish in ("refused", "content_filter"):
        return Reply(None, "refused")
    if raw.finish in ("too_long", "malformed"):
        return Reply(None, cast(Status, raw.finish))
    answer = final_answer(raw.content or "")
    if raw.finish == "length" or answer is None:
        return Reply(None, "cut_off", (answer or "").strip())
    text = answer.strip()
    return Reply(text, confidence=raw.confidence) if text else Reply(None, "malformed")


def read_vote(raw: RawReply | None) -> Vote:
    reply = read_reply(raw)
    if raw is None or reply.text is None:
        return Vote("unknown", None, reply.status)
    verdict = _verdict(reply.text)
    mass = {"yes": 0.0, "no": 0.0}
    # After reasoning, the first token is not the vote.
    if not has_reasoning(raw.content or ""):
        for token, log_probability in raw.first_token.items():
            if (word := token.strip().lower()) in mass:
                mass[word] += math.exp(log_probability)
    total = sum(mass.values())
    likeliest = max(raw.first_token, key=raw.first_token.__getitem__, default="")
    if total and (verdict == "unknown" or likeliest.strip().lower() == verdict):
        return Vote(verdict, mass["yes"] / total)
    return Vote(verdict, {"yes": 1.0, "no": 0.0}.get(verdict))


def _verdict(answer: str) -> Verdict:
    found = _OPENING_VOTE.match(answer)
    if not found or _NOT_A_VOTE.match(rest := answer[found.end() :]):
        return "unknown"
    if found[1].lower() == "yes":
        return "yes"
    return "unknown" if re.match(r" (?!it\b|the\b|this\b|because\b)\w", rest, re.I) else "no"
