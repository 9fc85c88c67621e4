import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from aura_qa import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.llm import LLMPool, Reply, Request, open_llm
from aura_qa.models.reply_cache import FORMAT_VERSION, cache_key, cache_path, open_cache
from tests.llm.test_remote import numbered, opened
from tests.loopback import completion, serving

SCRIPT = """
import json, sys
from aura_qa.models.llm import LLMFlags, LLMPool, Request
llm = LLMPool(LLMFlags(concurrency=4)).open(sys.argv[1])
print(json.dumps([reply.text for reply in llm.complete([Request(f"row {n}") for n in range(50)])]))
"""


def test_reordering_or_parsing_anew_costs_nothing_and_ten_new_rows_cost_ten(monkeypatch):
    with serving(lambda call: call.user) as server:
        first = opened(server).complete(numbered(20) * 2)
        assert len(server.calls) == 20
        assert opened(server).complete(numbered(20)[::-1]) == first[:20][::-1]
        with monkeypatch.context() as patch:
            patch.setattr("aura_qa.models.llm.read_reply", lambda raw: Reply(raw.content.upper()))
            assert opened(server).complete(numbered(1)) == [Reply("ROW 0")]
        assert len(server.calls) == 20
        opened(server).complete(numbered(30))
        assert len(server.calls) == 30


def test_the_key_is_the_whole_request_the_server_and_the_sample():
    base = Request("row")
    changes = {"user": "x", "system": "x", "max_tokens": 9, "temperature": 1, "sample": 1}
    with serving() as server, serving() as other:
        opened(server).complete([base, *(replace(base, **{k: v}) for k, v in changes.items())])
        opened(server).complete([replace(base, temperature=1.0)])
        open_llm(server.model("another")).complete([base])
        opened(other).complete([base])
    assert (len(server.calls), len(other.calls)) == (7, 1)


def test_more_room_repeats_only_the_calls_that_were_cut_off():
    requests = [Request("Yes", max_tokens=2), Request("<think> a b c </think> No", max_tokens=2)]
    with serving(lambda call: call.user) as server:
        texts = [
            [reply.text for reply in opened(server, reasoning_tokens=room).complete(requests)]
            for room in (1, 1, 50)
        ]
    assert texts == [["Yes", None], ["Yes", None], ["Yes", "No"]]
    assert len(server.calls) == 3


def test_after_a_kill_only_the_calls_in_flight_are_repeated():
    stalled = threading.Event()

    async def respond(call):
        if int(call.user.split()[1]) >= 20:
            if len(server.calls) == 24:
                stalled.set()
            await asyncio.sleep(60)
        return call.user

    with serving(respond) as server:
        command = [sys.executable, "-c", SCRIPT, server.model()]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            assert stalled.wait(600)
            process.kill()
        server.respond = lambda call: call.user
        replies = opened(server).complete(numbered(50))
    assert [reply.text for reply in replies] == [request.user for request in numbered(50)]
    assert len(server.calls) == 50 + 4


def test_a_version_1_cache_stays_readable():
    url = "http://127.0.0.1:9/v1"
    request = {"user": "Hi", "system": "", "max_tokens": 256, "temperature": 0.0, "sample": 0}
    key = cache_key({"model": "m", "server": url}, False, request)
    assert key == "1b575c236fa07b782dbd862a6dfafe01f197754e02639b81dd8bbdcb427bb246"
    reply = {"content": "Hello", "finish": "stop", "input_tokens": 1, "output_tokens": 1}
    with closing(sqlite3.connect(cache_path())) as database, database:
        database.execute("CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT)")
        database.execute("INSERT INTO replies VALUES (?, ?)", [key, json.dumps(reply)])
        database.execute("PRAGMA user_version = 1")
    llm = LLMPool(LLMFlags(dry_run=True)).open(f"openai:m@{url}")
    assert llm.complete([Request("Hi")]) == [Reply("Hello")]


def test_a_newer_or_damaged_cache_is_named_and_left_alone():
    with closing(sqlite3.connect(cache_path())) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with serving() as server:
        with pytest.raises(InputError, match="newer aura-qa"):
            opened(server).complete(numbered(1))
        cache_path().write_text("not a database " * 100)
        with pytest.raises(InputError, match="move it away"):
            opened(server).complete(numbered(1))
    assert not server.calls


def test_a_dry_run_counts_what_is_not_cached_and_sends_and_writes_nothing():
    requests = [Request("word " * 80 + str(number), max_tokens=10) for number in range(9)]
    with serving() as server:
        opened(server, dry_run=True).complete(requests)
        assert not server.calls and not cache_path().exists()
        opened(server).complete(requests[:4])
        llm = opened(server, dry_run=True, price=("2/10",))
        llm.complete(requests)
        statuses = [reply.status for reply in llm.complete(requests)]
    assert statuses == ["ok"] * 4 + ["planned"] * 5
    assert (len(server.calls), llm.usage.calls, llm.usage.output_tokens) == (4, 5, 50)
    assert llm.usage.input_tokens == pytest.approx(5 * 400 / 4, rel=0.1)
    assert llm.usage.cost == pytest.approx((2 * llm.usage.input_tokens + 10 * 50) / 1e6)


@pytest.mark.parametrize("concurrency", [1, 64])
def test_the_cap_holds_over_models_and_calls_in_flight(concurrency):
    prices = ("a=0/10000", "0/20000")  # 0.1 and 0.2 a call
    flags = LLMFlags(price=prices, max_cost=1.55, reasoning_tokens=0, concurrency=concurrency)
    pool = LLMPool(flags)
    with serving(lambda call: completion("Fine", tokens=(2, 10)), latency=0.002) as server:
        pool.open(server.model("a")).complete(numbered(5, max_tokens=10))
        with pytest.raises(InputError, match="could pass --max-cost"):
            pool.open(server.model("b")).complete(numbered(100, max_tokens=10))
    assert len(server.calls) == 10
    assert [usage["cost"] for usage in pool.usage().values()] == pytest.approx([0.5, 1.0])


def test_a_cap_needs_a_price():
    with serving() as server, pytest.raises(InputError, match="needs the price"):
        opened(server, max_cost=1, price=("other=1/1",))


def test_runs_that_start_together_share_a_new_cache(tmp_path):
    together = threading.Barrier(4, timeout=10)

    def read(attempt):
        together.wait()
        with open_cache(cache_path(tmp_path / str(attempt))) as cache:
            return cache.get(["key"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, sorted([*range(40)] * 4))) == [{}] * 160
