import asyncio
import logging
import math
import traceback
from itertools import count

import pytest
from aiohttp import web

from aura_qa import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.llm import LLMPool, Request, open_llm
from aura_qa.models.pacing import Pacer
from aura_qa.models.reply_cache import cache_path
from tests.loopback import completion, failure, serving

KEY = "sk-test-0123456789"


def opened(server, **flags):
    return LLMPool(LLMFlags(**flags)).open(server.model())


def numbered(stop, **settings):
    return [Request(f"row {number}", **settings) for number in range(stop)]


def rejecting(name, status=400):
    def respond(call):
        if name in call.body:
            return failure(status, f"Unsupported parameter: '{name}'.", param=name)
        return "Yes " * 49 + "Yes"

    return respond


def test_replies_keep_their_order_and_fill_the_concurrency():
    async def respond(call):
        while server.most_in_flight < 8:
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.01 * (len(server.calls) % 3))
        return call.user

    with serving(respond) as server:
        llm = opened(server, concurrency=8)
        replies = llm.complete(numbered(40))
    assert [reply.text for reply in replies] == [request.user for request in numbered(40)]
    assert server.most_in_flight == 8
    assert (llm.usage.calls, llm.usage.input_tokens, llm.usage.output_tokens) == (40, 80, 80)


def test_it_works_inside_a_running_event_loop():
    async def notebook_cell():
        return opened(server).complete(numbered(1))

    with serving() as server:
        assert asyncio.run(notebook_cell())[0].text == "Yes"


@pytest.mark.parametrize(
    "server_options",
    [
        {"respond": rejecting("nothing"), "obeyed_caps": ("max_tokens",)},
        {"respond": rejecting("max_tokens"), "obeyed_caps": ("max_completion_tokens",)},
    ],
)
def test_the_token_cap_takes_effect_under_either_name(server_options):
    with serving(**server_options) as server:
        replies = opened(server, reasoning_tokens=2).complete(numbered(20, max_tokens=3))
    assert {(reply.status, reply.partial) for reply in replies} == {("cut_off", "Yes " * 4 + "Yes")}


def test_a_rejected_temperature_is_dropped_warned_of_once_and_recorded(caplog):
    with serving(rejecting("temperature")) as server:
        first, second = opened(server), opened(server)
        assert {reply.status for reply in first.complete(numbered(30))} == {"ok"}
        second.complete(numbered(30))
    assert caplog.text.count("takes no temperature") == 1
    assert first.usage.adaptations == second.usage.adaptations == ["temperature"]
    assert second.usage.calls == 0


def test_votes_use_logprobs_where_a_server_gives_them():
    logprobs = {"No": math.log(0.6), "Yes": math.log(0.2)}
    with serving(lambda call: completion("No", first_token=logprobs)) as server:
        [vote] = opened(server).ask_yes_no(numbered(1))
    assert (vote.verdict, vote.probability) == ("no", pytest.approx(0.25))
    with serving(rejecting("logprobs", 403)) as server:
        [vote] = opened(server).ask_yes_no(numbered(1))
    assert (vote.verdict, vote.probability) == ("yes", 1.0)


def test_bad_replies_get_their_own_status_and_are_never_stored_as_successes():
    cases = {
        "ok fine": lambda: completion("Fine"),
        "ok parts": lambda: completion([{"type": "thinking"}, {"type": "text", "text": "Fine"}]),
        "cut_off": lambda: completion("Fi", "length"),
        "cut_off null": lambda: completion(None, "length", reasoning_content="Yes"),
        "refused": lambda: completion(None, refusal="I will not."),
        "refused filter": lambda: failure(400, "Filtered.", code="content_filter"),
        "too_long": lambda: failure(400, "max_tokens passes the maximum context length."),
        "malformed null": lambda: completion(None, reasoning_content="Yes"),
        "malformed number": lambda: completion(7),
        "malformed page": lambda: web.Response(text="<html>"),
        "malformed choices": lambda: web.json_response({"choices": []}),
        "malformed crash": lambda: failure(500, "Crashed."),
    }
    requests, expected = [Request(case) for case in cases], [case.split()[0] for case in cases]
    with serving(lambda call: cases[call.user]()) as server:
        assert [reply.status for reply in opened(server).complete(requests)] == expected
        server.respond = lambda call: "Fine"
        again = opened(server).complete(requests)
    asked_again = {"too_long": "ok", "malformed": "ok"}
    assert [reply.status for reply in again] == [asked_again.get(x, x) for x in expected]


def test_the_room_shrinks_to_fit_a_small_context_window():
    def respond(call):
        return "Fine" if call.body["max_tokens"] < 200 else failure(400, "max_tokens is too large")

    with serving(respond) as server:
        assert opened(server).complete(numbered(1, max_tokens=16))[0].text == "Fine"


def test_rate_limits_and_passing_faults_are_waited_out():
    def respond(call):
        if server.in_flight > 3:
            return failure(429, "Slow down.", headers={"Retry-After": "0.02"})
        return failure(503, "Busy.") if next(served) % 10 == 5 else call.user

    served = count()
    with serving(respond, latency=0.005) as server:
        replies = opened(server, concurrency=16).complete(numbered(60))
    assert [reply.text for reply in replies] == [request.user for request in numbered(60)]


def test_a_wait_in_milliseconds_comes_before_one_in_seconds():
    headers = {"retry-after-ms": "900", "retry-after": "9000"}
    replies = iter([failure(429, "Slow down.", headers=headers), "Done"])
    with serving(lambda call: next(replies)) as server:
        assert opened(server).complete(numbered(1))[0].text == "Done"


def test_the_pacer_spaces_starts_and_backs_off(monkeypatch):
    clock = [0.0]

    async def sleep(seconds):
        clock[0] += seconds

    async def starts():
        pacer, times = Pacer(8, requests_per_minute=30), []
        for number in range(4):
            async with pacer.turn():
                times.append(clock[0])
                if number == 1:
                    pacer.back_off(10)
        return times

    monkeypatch.setattr("aura_qa.models.pacing.monotonic", lambda: clock[0])
    monkeypatch.setattr("aura_qa.models.pacing.asyncio.sleep", sleep)
    assert asyncio.run(starts()) == [0, 2, 12, 14]


@pytest.mark.parametrize(
    ("status", "fields", "cause"),
    [
        (401, {}, "did not accept the key"),
        (429, {"code": "insufficient_quota"}, "quota"),
        (429, {"headers": {"Retry-After": "3600"}}, "limits the rate"),
        (404, {}, "check the model's name"),
    ],
)
def test_a_lasting_fault_stops_at_once_and_keeps_finished_calls(status, fields, cause):
    def respond(call):
        return "Fine" if len(server.calls) <= 5 else failure(status, "No.", **fields)

    with serving(respond) as server:
        with pytest.raises(InputError, match=cause):
            opened(server, concurrency=1).complete(numbered(20))
        assert len(server.calls) == 6
        server.respond = lambda call: "Fine"
        llm = opened(server)
        llm.complete(numbered(20))
    assert (llm.usage.cached, llm.usage.calls) == (5, 15)


def test_a_server_that_is_gone_or_always_crashes_stops_the_run():
    with serving(lambda call: failure(500, "Crashed.")) as server:
        with pytest.raises(InputError, match="still fails"):
            opened(server).complete(numbered(200))
        assert len(server.calls) < 200
    with pytest.raises(InputError, match="cannot be reached"):
        opened(server).complete(numbered(3))


def test_each_key_goes_to_its_own_server_alone(monkeypatch):
    with serving() as default, serving() as named, serving() as bare:
        for name, value in {
            "OPENAI_BASE_URL": default.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_ORG_ID": f"{KEY}-org",
            "OPENAI_CUSTOM_HEADERS": f"X-Key: {KEY}",
            "LAB_BASE_URL": named.url,
            "LAB_API_KEY": "lab-key",
        }.items():
            monkeypatch.setenv(name, value)
        pool = LLMPool()
        for name in ("openai:a@2024", "openai:org/b:8b@lab", bare.model("c")):
            pool.open(name).complete(numbered(1))
    calls = [server.calls[0] for server in (default, named, bare)]
    assert [(call.body["model"], call.headers.get("Authorization")) for call in calls] == [
        ("a@2024", f"Bearer {KEY}"),
        ("org/b:8b", "Bearer lab-key"),
        ("c", None),
    ]
    assert [KEY in str(call.headers) for call in calls] == [True, False, False]


def test_a_redirect_is_not_followed():
    with serving() as other:
        moved = {"Location": f"{other.url}/chat/completions"}
        with (
            serving(lambda call: web.Response(status=307, headers=moved)) as server,
            pytest.raises(InputError, match="307"),
        ):
            opened(server).complete(numbered(1))
    assert not other.calls


def test_a_key_reaches_no_error_log_or_file(monkeypatch, caplog):
    def respond(call):
        return "Fine" if call.user == "row 0" else failure(400, call.headers["Authorization"])

    caplog.set_level(logging.DEBUG)
    with serving(respond) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        llm = open_llm("openai:model")
        with pytest.raises(InputError, match=r"Bearer \[key\]") as caught:
            llm.complete(numbered(2))
    shown = [*traceback.format_exception(caught.value), caplog.text, str(llm.identity)]
    assert KEY not in "".join(shown)
    assert KEY.encode() not in cache_path().read_bytes()


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("openai:", "needs a model's name"),
        ("openai:model@nowhere", "set NOWHERE_BASE_URL"),
        ("openai:model@localhost:8000/v1", "must start with http"),
        ("openai:model@http://me:secret@localhost/v1", "has a login"),
        ("openai:model@http://localhost/v1?key=secret", "has a login or a query"),
    ],
)
def test_a_mistyped_server_never_falls_back_on_another(name, remedy):
    with pytest.raises(InputError, match=remedy) as caught:
        open_llm(name)
    assert "secret" not in str(caught.value)


def test_a_rate_limit_does_not_use_up_the_retries_for_faults():
    def respond(call):
        status = next(statuses, None)
        return failure(status, "Later.", headers={"Retry-After": "0"}) if status else "Fine"

    statuses = iter([429] * 5 + [503])
    with serving(respond) as server:
        assert opened(server).complete(numbered(1))[0].text == "Fine"
