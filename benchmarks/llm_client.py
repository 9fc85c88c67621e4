"""The client's throughput against a loopback server, beside the plain openai client's.

python -m benchmarks.llm_client
"""

import asyncio
import tempfile
import time

import openai
from cyclopts import run

from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.llm import LLMPool, Request
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from tests.loopback import serving


def requests(count):
    return [Request(f"Does text {number} convey joy? " + "word " * 40) for number in range(count)]


def time_ours(url, count, concurrency):
    """Connecting, and writing each reply to an empty cache, are timed."""
    with tempfile.TemporaryDirectory() as cache:
        pool = LLMPool(LLMFlags(concurrency=concurrency, cache_dir=cache))
        llm, asked = pool.open(f"openai:stand-in@{url}"), requests(count)
        start, cpu = time.perf_counter(), time.process_time()
        replies = llm.complete(asked)
        assert [reply.text for reply in replies] == ["Yes"] * count
        return time.perf_counter() - start, time.process_time() - cpu, peak_megabytes()


def time_openai(url, count, concurrency, with_aiohttp):
    """`chat.completions.create` from as many workers, with no cache."""

    async def send_all(queue):
        async def work():
            for request in queue:
                await client.chat.completions.create(model="m", messages=request.messages())

        transport = openai.DefaultAioHttpClient() if with_aiohttp else None
        async with openai.AsyncOpenAI(base_url=url, api_key="-", http_client=transport) as client:
            await asyncio.gather(*(work() for _ in range(concurrency)))

    asked = requests(count)
    start, cpu = time.perf_counter(), time.process_time()
    asyncio.run(send_all(iter(asked)))
    return time.perf_counter() - start, time.process_time() - cpu, peak_megabytes()


def main(*, calls: int = 6400, concurrency: int = 128, latency: float = 0.2):
    """Each client runs in a process of its own, and the server in this one."""
    contenders = {
        "LLM.complete": (time_ours,),
        "openai, aiohttp": (time_openai, True),
        "openai, default": (time_openai, False),
    }
    ideal, rows = concurrency / latency, []
    for name, (function, *options) in contenders.items():
        with serving(latency=latency) as server:
            seconds, cpu, peak = in_fresh_process(
                function, server.url, calls, concurrency, *options
            )
        rate = calls / seconds
        speed = (round(rate), rate / ideal, 1000 * cpu / calls)
        rows.append((name, *speed, server.most_in_flight, peak))
    header = ("Client", "Calls/s", "Share of ideal", "CPU ms a call", "Most in flight", "Peak MB")
    show(f"{calls} calls; the ideal is {ideal:.0f} a second", header, rows)


if __name__ == "__main__":
    run(main)
