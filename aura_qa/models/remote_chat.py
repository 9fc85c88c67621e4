"""Requests sent to an OpenAI-compatible server, many at a time."""

import asyncio
import json
import logging
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import httpx2
import openai

from aura_qa.core.errors import InputError, first_line
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.pacing import Pacer
from aura_qa.models.replies import RawReply, Request
from aura_qa.models.servers import DEFAULT_PREFIX, OPENAI_URL, Server
from aura_qa.models.usage import Budget, Usage

logger = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 120.0
_RETRIES, _RATE_LIMIT_RETRIES, _CRASHES_IN_A_ROW = 4, 9, 8
_BYTES_A_TOKEN, _MARKUP_TOKENS = 4, 8
_OPTIONAL = ("max_tokens", "temperature", "logprobs")
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length"}
_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|credit balance|out of credit", re.I)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt", re.I)
_TOO_LONG = re.compile(
    r"context.(length|window|size)|too (long|large|many tok)|tokens.{0,40}(less than|<=)", re.I
)


class RemoteChat:
    def __init__(
        self, model: str, server: Server, flags: LLMFlags, usage: Usage, budget: Budget
    ) -> None:
        self._model, self._server, self._flags, self._budget = model, server, flags, budget
        self.usage = usage
        self.identity: dict[str, Any] = {"model": model, "server": server.url}
        self._pacer = Pacer(flags.concurrency, flags.requests_per_minute)
        self._rejected: list[str] = []
        self._has_answered, self._crashes = False, 0

    def count_input(self, request: Request) -> int:
        """An estimate, since the server's tokenizer is not known."""
        return _size(request) // _BYTES_A_TOKEN + _MARKUP_TOKENS

    def run(
        self, requests: Sequence[Request], yes_no: bool, deliver: Callable[[int, RawReply], None]
    ) -> None:
        if self._server.url == OPENAI_URL and not self._server.key:
            raise InputError(f"{self._server.url} needs a key; {self._server.key_remedy}.")
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._send_all(requests, yes_no, deliver))
        try:
            # In a thread, because a notebook's own loop is already running in this one.
            with ThreadPoolExecutor(1) as thread:
                try:
                    thread.submit(loop.run_until_complete, task).result()
                finally:
                    loop.call_soon_threadsafe(task.cancel)
        finally:
            loop.close()

    async def _send_all(
        self, requests: Sequence[Request], yes_no: bool, deliver: Callable[[int, RawReply], None]
    ) -> None:
        """After an error no call starts, and those in flight finish, since they are paid for."""
        errors: list[Exception] = []
        released = asyncio.Event()
        self._pacer.bind()

        async def work(client: openai.AsyncOpenAI, queue: Iterator[tuple[int, Request]]) -> None:
            for index, request in queue:
                # No token is shorter than a byte.
                worst_case = self.usage.cost_of(
                    _size(request) + 2 * _MARKUP_TOKENS,
                    request.max_tokens + self._flags.reasoning_tokens,
                )
                try:
                    while not errors and not self._budget.try_hold(worst_case):
                        released.clear()
                        await released.wait()
                    if errors:
                        return
                    try:
                        if raw := await self._send(client, request, yes_no, errors):
                            deliver(index, raw)
                    finally:
                        self._budget.release(worst_case)
                        released.set()
                except Exception as error:
                    errors.append(error)

        async with self._client() as client:
            queue = enumerate(requests)
            workers = range(min(self._flags.concurrency, len(requests)))
            await asyncio.gather(*(work(client, queue) for _ in workers))
        if errors:
            raise errors[0]

    def _client(self) -> openai.AsyncOpenAI:
        async def keep_own_headers(request: httpx2.Request) -> None:
            # The library adds headers from OPENAI_* variables, which are not for other servers.
            if self._server.prefix != DEFAULT_PREFIX:
                for name in set(request.headers) - _PLAIN_HEADERS:
                    del request.headers[name]
            if self._server.key:
                request.headers["authorization"] = f"Bearer {self._server.key}"

        return openai.AsyncOpenAI(
            base_url=self._server.url,
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultAioHttpClient(
                limits=httpx2.Limits(max_connections=self._flags.concurrency),
                follow_redirects=False,
                event_hooks={"request": [keep_own_headers]},
            ),
        )

    async def _send(
        self, client: openai.AsyncOpenAI, request: Request, yes_no: bool, errors: list[Exception]
    ) -> RawReply | None:
        """One request's reply, or None if another request has stopped the run."""
        room, setbacks = self._flags.reasoning_tokens, Counter[bool]()
        while True:
            async with self._pacer.turn():
                if errors:
                    return None
                body, rejected = self._body(request, yes_no, room), tuple(self._rejected)
                try:
                    content = await client.post("/chat/completions", body=body, cast_to=bytes)
                except (openai.APIStatusError, openai.APIConnectionError) as caught:
                    error = caught
                else:
                    self._has_answered, self._crashes = True, 0
                    self._pacer.speed_up()
                    raw = _read_completion(content, self.count_input(request))
                    return replace(raw, rejected=rejected, room=self._flags.reasoning_tokens)
            status, said = _status(error), str(getattr(error, "body", "") or "")
            if status in (400, 403, 413, 422):
                if _FILTERED.search(said):
                    return RawReply(None, "refused")
                if status == 413 or _TOO_LONG.search(said):
                    if not room:
                        return RawReply(None, "too_long")
                    room //= 4
                    continue
                if self._drop_rejected(body, said):
                    continue
            # Counted apart, or waiting out a rate limit would use up the retries for faults.
            setbacks[status == 429] += 1
            failures = setbacks[status == 429]
            # One text can crash a working server, and must not hold up the others for ever.
            if status == 500 and failures > _RETRIES and self._crashes < _CRASHES_IN_A_ROW:
                self._crashes += 1
                logger.warning("%s failed on one request: %s.", self._server.url, self._gist(error))
                return RawReply(None, "malformed")
            wait = self._wait_before_retry(error, failures)
            if status == 429:
                self._pacer.back_off(wait)
            else:
                await asyncio.sleep(wait)

    def _body(self, request: Request, yes_no: bool, room: int) -> dict[str, Any]:
        # The older name first: servers that do not know the newer one ignore it without a word.
        cap = "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens"
        body = {
            "model": self._model,
            "messages": request.messages(),
            cap: request.max_tokens + room,
        }
        if "temperature" not in self._rejected:
            body["temperature"] = request.temperature
        if yes_no and "logprobs" not in self._rejected:
            body |= {"logprobs": True, "top_logprobs": 5}
        return body

    def _drop_rejected(self, body: dict[str, Any], said: str) -> bool:
        name = next((name for name in _OPTIONAL if name in body and name in said.lower()), None)
        if name and name not in self._rejected:
            self._rejected.append(name)
            if name == "temperature":
                logger.warning("%s takes no temperature, so its own default is used.", self._model)
        return name is not None

    def _wait_before_retry(self, error: openai.APIError, failures: int) -> float:
        """Seconds to wait. An error that waiting will not cure stops the run."""
        status, url, gist = _status(error), self._server.url, self._gist(error)
        if status == 401:  # not quoted, since servers echo part of the key
            raise InputError(f"{url} did not accept the key; {self._server.key_remedy}.")
        if status == 402 or _NO_QUOTA.search(str(error.body)):
            raise InputError(f"The quota at {url} is spent ({gist}); add credit and run again.")
        if status is None and not self._has_answered:
            raise InputError(f"{url} cannot be reached ({gist}); check the address and the server.")
        if status and status < 500 and status not in (408, 409, 429):
            raise InputError(
                f"{url} turned down {self._model} ({status}: {gist}); check the model's name, the "
                "key, and that the address ends as the server's manual says, often in /v1."
            )
        doubling = _FIRST_WAIT * 2 ** min(failures - 1, 7) * random.uniform(1, 1.25)
        wait: float = next(_asked_waits(error), doubling)
        if wait > _LONGEST_WAIT or failures > (_RATE_LIMIT_RETRIES if status == 429 else _RETRIES):
            cause = "limits the rate" if status == 429 else "fails"
            raise InputError(f"{url} still {cause} ({gist}); run again later to continue.")
        return wait

    def _gist(self, error: openai.APIError) -> str:
        message = error.body.get("message") if isinstance(error.body, dict) else None
        text = str(message or error.__cause__ or error)
        return first_line(Exception(self._server.without_key(text)))[:200]


def _status(error: openai.APIError) -> int | None:
    return error.status_code if isinstance(error, openai.APIStatusError) else None


def _asked_waits(error: openai.APIError) -> Iterator[float]:
    headers: Any = error.response.headers if isinstance(error, openai.APIStatusError) else {}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", asked := headers.get(name, "")):
            yield float(asked) / per_second


def _size(request: Request) -> int:
    return len((request.system + request.user).encode(errors="replace"))


def _read_completion(content: bytes, estimated_input: int) -> RawReply:
    """A server's reply, checked, since the library does not check it."""
    try:
        reply = json.loads(content)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        text = choice["message"].get("content")
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        finish = "refused" if choice["message"].get("refusal") else choice.get("finish_reason")
        if finish not in ("length", "refused", "content_filter"):
            finish = "stop" if text and text.strip() and finish != "error" else "malformed"
        first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
        likeliest = sorted((x["logprob"], x["token"]) for x in first.get("top_logprobs") or ())
        return RawReply(
            text and text.strip().encode(errors="replace").decode(),  # half an emoji is valid JSON
            finish,
            int(usage.get("prompt_tokens") or estimated_input),
            int(usage.get("completion_tokens") or len(text or "") // _BYTES_A_TOKEN),
            {str(token): float(value) for value, token in likeliest},
        )
    except AttributeError, LookupError, TypeError, ValueError:
        return RawReply(None, "malformed", estimated_input)
