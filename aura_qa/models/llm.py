"""An LLM by name, on a server or on this machine, behind one cache and one spending cap.

pool = LLMPool(LLMFlags(price=("2.5/10",), max_cost=5))
[reply] = pool.open("openai:gpt-4o").complete([Request("Name a colour.")])
print(reply.text, pool.summary())
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from tqdm.auto import tqdm

from aura_qa.core.errors import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.core.report import Report
from aura_qa.models.replies import RawReply, read_reply, read_vote
from aura_qa.models.replies import Reply as Reply
from aura_qa.models.replies import Request as Request
from aura_qa.models.replies import Vote as Vote
from aura_qa.models.reply_cache import cache_key, cache_path, open_cache
from aura_qa.models.usage import Budget, Usage

REMOTE = "openai:"


class Backend(Protocol):
    identity: dict[str, Any]
    usage: Usage

    def count_input(self, request: Request) -> int: ...

    def run(
        self, requests: Sequence[Request], yes_no: bool, deliver: Callable[[int, RawReply], None]
    ) -> None:
        """Call `deliver` with each request's index and reply, as soon as it has one."""


class LLM:
    """Made by `LLMPool.open`. Nothing is loaded or sent until a request misses the cache.

    `identity` is what decides its replies (model, server or revision; never a key), for a run's
    settings.
    """

    def __init__(self, name: str, backend: Backend, flags: LLMFlags) -> None:
        self.name, self.usage, self.dry_run = name, backend.usage, flags.dry_run
        self._room = flags.reasoning_tokens
        # A server's room is not in the cache key, so that raising it repeats only cut-off calls.
        room = {"reasoning_tokens": self._room} if is_remote(name) else {}
        self.identity = backend.identity | room
        self._backend, self._cache_path = backend, cache_path(flags.cache_dir)
        self._planned: set[str] = set()

    def complete(self, requests: Sequence[Request], *, description: str = "") -> list[Reply]:
        """A reply for each request, in order. A bad reply has a status and raises nothing.

        A bad key, a spent quota, an unreachable server and the spending cap raise `InputError`.
        """
        return self._answer(requests, False, read_reply, description or "Generating")

    def ask_yes_no(self, requests: Sequence[Request], *, description: str = "") -> list[Vote]:
        """Likewise for yes/no questions. Put what they share first: a local model reads it once."""
        return self._answer(requests, True, read_vote, description or "Judging")

    def _answer[Parsed: (Reply, Vote)](
        self,
        requests: Sequence[Request],
        yes_no: bool,
        read: Callable[[RawReply | None], Parsed],
        description: str,
    ) -> list[Parsed]:
        fields = (vars(one) | {"temperature": float(one.temperature)} for one in requests)
        keys = [cache_key(self._backend.identity, yes_no, one) for one in fields]
        with open_cache(self._cache_path, create=not self.dry_run) as cache:
            found: dict[str, RawReply] = {
                key: raw
                for key, raw in cache.get(keys).items()
                if raw.finish != "length" or raw.room is None or raw.room >= self._room
            }
            missing = {
                key: request
                for key, request in zip(keys, requests, strict=True)
                if key not in found and key not in self._planned
            }
            self.usage.cached += len(keys) - len(missing)
            if self.dry_run:
                self._planned.update(missing)
                for request in missing.values():
                    self.usage.add_call(self._backend.count_input(request), request.max_tokens)
            elif missing:
                order = list(missing)
                with tqdm(total=len(order), desc=description, unit="call", leave=False) as bar:

                    def deliver(index: int, raw: RawReply) -> None:
                        found[order[index]] = raw
                        self.usage.add_call(raw.input_tokens, raw.output_tokens)
                        # These two may come out otherwise on a better day or a larger server.
                        if read(raw).status not in ("malformed", "too_long"):
                            cache.put(order[index], raw)
                        bar.update()

                    self._backend.run(list(missing.values()), yes_no, deliver)
        rejected = [name for raw in found.values() for name in raw.rejected]
        self.usage.adaptations = sorted(set(self.usage.adaptations + rejected))
        parsed = [read(found.get(key)) for key in keys]
        self.usage.statuses.update(one.status for one in parsed)
        return parsed


class LLMPool:
    """The LLMs of one run. They share its flags and its spending cap."""

    def __init__(self, flags: LLMFlags | None = None) -> None:
        self.flags = flags or LLMFlags()
        self._budget = Budget(self.flags.max_cost)
        self._llms: dict[str, LLM] = {}

    def open(self, model: str | Path | LLM) -> LLM:
        """A Hub id, a folder, `openai:NAME`, `openai:NAME@SERVER`, or an LLM that is open."""
        if isinstance(model, LLM):
            return model
        name = str(model)
        if name not in self._llms:
            self._llms[name] = LLM(name, self._backend(name), self.flags)
        return self._llms[name]

    def add(self, name: str, backend: Backend) -> LLM:
        """Put another kind of model behind the cache and the counts."""
        return self._llms.setdefault(name, LLM(name, backend, self.flags))

    def usage(self) -> dict[str, dict[str, Any]]:
        """Each model's `Usage` and cost, for results.json."""
        return {
            name: vars(llm.usage) | {"cost": llm.usage.cost} for name, llm in self._llms.items()
        }

    def summary(self) -> str:
        """A line for each model: what it used or, in a dry run, what it would use."""
        lines = ["Dry run: nothing was sent."] if self.flags.dry_run else []
        about, up_to = ("about ", "up to ") if self.flags.dry_run else ("", "")
        for name, llm in self._llms.items():
            usage = llm.usage
            cost = "" if usage.cost is None else f", costing {about}{usage.cost:.4f}"
            line = (
                f"{name}: {usage.calls:,} calls and {usage.cached:,} cached replies; {about}"
                f"{usage.input_tokens:,} tokens in and {up_to}{usage.output_tokens:,} out{cost}."
            )
            room = usage.calls * self.flags.reasoning_tokens
            if self.flags.dry_run and is_remote(name) and room:
                more = f", costing {usage.cost_of(0, room):.4f}" if usage.price else ""
                line += f" Reasoning or long replies can add up to {room:,} tokens{more}."
            if usage.adaptations:
                line += f" The server rejected {', '.join(usage.adaptations)}."
            lines.append(line)
        return "\n".join(lines)

    def noted_in(self, report: Report) -> Report:
        """The report with what its models used added to the summary."""
        return replace(report, summary=[*report.summary, *self.summary().splitlines()])

    def _backend(self, name: str) -> Backend:
        # Late, so that a server's user does not wait for torch, nor a local one for openai.
        if not is_remote(name):
            from aura_qa.models.local_chat import LocalChat

            return LocalChat(name, self.flags.reasoning_tokens)
        from aura_qa.models.remote_chat import RemoteChat
        from aura_qa.models.servers import find_server

        model, server = find_server(name.removeprefix(REMOTE))
        prices = self.flags.prices()
        spellings = (name, name.removeprefix(REMOTE), model, None)
        price = next((prices[one] for one in spellings if one in prices), None)
        if self.flags.max_cost is not None and price is None:
            raise InputError(f"--max-cost needs the price of {name}; give it as --price 2.5/10.")
        self._budget.usages.append(usage := Usage(price))
        return RemoteChat(model, server, self.flags, usage, self._budget)


def open_llm(model: str | Path | LLM, pool: LLMPool | None = None) -> LLM:
    """Open a model in `pool`, or on its own with the default flags."""
    return (pool or LLMPool()).open(model)


def is_remote(model: object) -> bool:
    return isinstance(model, str) and model.startswith(REMOTE)
