"""An OpenAI-compatible stand-in server on a loopback port.

    with serving(lambda call: "Yes" if "joy" in call.user else "No") as server:
        open_llm(server.model("judge")).ask_yes_no(...)
        assert len(server.calls) == 3

A token is a word. The server cuts a reply at the request's cap, as a real one does.
"""

import asyncio
import inspect
import os
import threading
from collections.abc import Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from aiohttp import web

CAPS = ("max_tokens", "max_completion_tokens")


@pytest.fixture(autouse=True)
def isolated_llms(monkeypatch, tmp_path_factory):
    """An empty reply cache for each test, no real key, and no real host as the default."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", "unset")
    monkeypatch.setenv("AURA_QA_CACHE", str(tmp_path_factory.mktemp("replies")))


@dataclass(frozen=True)
class Call:
    body: dict
    headers: Mapping[str, str]

    @property
    def user(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Server:
    """`respond` takes a `Call`, and may be async.

    It returns the reply's text, or what `completion` or `failure` make.
    """

    respond: object
    latency: float = 0.0
    obeyed_caps: tuple = CAPS
    url: str = ""
    calls: list = field(default_factory=list)
    in_flight: int = 0
    most_in_flight: int = 0

    def model(self, name="stand-in"):
        return f"openai:{name}@{self.url}"

    async def handle(self, request):
        call = Call(await request.json(), request.headers)
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.latency)
            reply = self.respond(call)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if not isinstance(reply, str):
            return reply
        words = reply.split(" ")
        cap = min([len(words), *(call.body[n] for n in self.obeyed_caps if n in call.body)])
        read = sum(len(message["content"].split()) for message in call.body["messages"])
        finish = "length" if cap < len(words) else "stop"
        return completion(" ".join(words[:cap]), finish, tokens=(read, cap))


def completion(content, finish="stop", *, tokens=(1, 1), first_token=None, **message):
    """`first_token` maps tokens to log probabilities. Other keywords go into the message."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
    }
    if first_token:
        top = [{"token": token, "logprob": value} for token, value in first_token.items()]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})


def failure(status, message, *, headers=None, **fields):
    """An error in OpenAI's form. `fields` are such as `code` and `param`."""
    error = {"error": {"message": message, **fields}}
    return web.json_response(error, status=status, headers=headers)


@contextmanager
def serving(respond=lambda call: "Yes", **options):
    server = Server(respond, **options)
    application = web.Application()
    application.router.add_post("/v1/chat/completions", server.handle)
    with on_loopback(application) as address:
        server.url = f"{address}/v1"
        yield server


@contextmanager
def on_loopback(application):
    """Serve an aiohttp application from a thread, and yield its address."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
