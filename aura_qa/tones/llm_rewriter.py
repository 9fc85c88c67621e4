"""The rewriter that asks an LLM: check each rewrite, ask again, and in the end drop it."""

import re
from collections.abc import Mapping, Sequence

from aura_qa.models.llm import LLM, Request
from aura_qa.models.prompts import PromptSource, fill, load_prompts
from aura_qa.tones.checks import Fault, find_fault, longest_rewrite

# The passage comes first, so that a local model reads it once for all tones.
PROMPTS = {
    "system": "You change the tone of passages and never their facts.",
    "rewrite": "Passage:\n{passage}\n\nRewrite the passage so that its tone is clearly {tone}. "
    "Keep every fact, name and number, add no new facts, and keep about the same length and the "
    "same language. Reply with the rewritten passage alone.",
    "keep": "Keep these exactly as they are written: {words}.",
}
_MANNERS = {
    "anger": "angry",
    "disgust": "disgusted",
    "excitement": "excited",
    "fear": "fearful",
    "joy": "joyful",
    "neutral": "neutral and matter-of-fact, in different words",
    "sadness": "sad",
    "sarcasm": "sarcastic",
    "surprise": "surprised",
}
ATTEMPTS = 3
_RETRY_TEMPERATURE = 0.8
_BYTES_A_TOKEN = 3
_PREAMBLE = re.compile(r"\A[^\n]{0,100}?\b(rewrit\w+|version|passage)\b[^\n:]{0,60}:\**\s+", re.I)


def rewrite_passages(
    llm: LLM,
    answers: Mapping[str, Sequence[Sequence[str]]],
    tones: Sequence[str],
    *,
    prompts: PromptSource = None,
    seed: int = 0,
) -> tuple[dict[tuple[str, str], str], dict[tuple[str, str], tuple[str, str]]]:
    """By passage and tone, the rewrites that passed, and each drop's reason and last attempt.

    `answers` maps each passage to its questions' gold answers. The first attempt is told none of
    them, so that it cannot make them stand out; a later one is told the words that were lost.
    """
    prompts = load_prompts(PROMPTS, prompts)

    def request(passage: str, tone: str, keep: Sequence[str], attempt: int) -> Request:
        user = fill(prompts["rewrite"], passage=passage, tone=_MANNERS.get(tone, tone))
        if keep:
            user += " " + fill(prompts["keep"], words=", ".join(f'"{word}"' for word in keep))
        cap = longest_rewrite(len(passage.encode())) // _BYTES_A_TOKEN
        sampling = (_RETRY_TEMPERATURE, seed * ATTEMPTS + attempt) if attempt else (0.0, 0)
        return Request(user, prompts["system"], cap, *sampling)

    pending: dict[tuple[str, str], tuple[str, ...]] = {(p, t): () for p in answers for t in tones}
    passed, dropped = {}, {}
    for attempt in range(ATTEMPTS):
        requests = [request(*job, keep, attempt) for job, keep in pending.items()]
        replies = llm.complete(requests, description="Retrying" if attempt else "Rewriting")
        jobs, pending = pending, {}
        for (job, keep), reply in zip(jobs.items(), replies, strict=True):
            passage = job[0]
            text = _unwrapped(reply.text or reply.partial, passage)
            fault = (
                find_fault(passage, text, answers[passage]) if reply.text else Fault(reply.status)
            )
            if fault is None:
                passed[job] = text
            elif attempt + 1 == ATTEMPTS or fault.reason in ("planned", "too_long"):
                dropped[job] = fault.reason, text
            else:
                pending[job] = tuple(dict.fromkeys(keep + fault.lost))
    return passed, dropped


def _unwrapped(reply: str, passage: str) -> str:
    """Without a `Here is the rewrite:` before it or quotation marks around it."""
    if not _PREAMBLE.match(passage):
        reply = _PREAMBLE.sub("", reply)
    quoted = re.fullmatch(r'["“]([^"“”]+)["”]', reply)
    return quoted[1] if quoted and not passage.startswith(('"', "“")) else reply
