"""When the next request may start: a limit in flight, a limit a minute, and backing off."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic


class Pacer:
    """A rate limit halves the requests in flight and pauses them all; successes add them back."""

    def __init__(self, concurrency: int, requests_per_minute: float | None) -> None:
        self._most = concurrency
        self._allowed = float(concurrency)
        self._in_flight = 0
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start = self._paused_until = 0.0
        self.bind()

    def bind(self) -> None:
        """Call in each new event loop. What was learnt of the server carries over."""
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._queue:
            # One start for each turn of the loop. Otherwise all requests are built before any is
            # sent, and they go on waiting for each other in every round.
            await asyncio.sleep(0)
            while self._in_flight >= int(self._allowed):
                self._freed.clear()
                await self._freed.wait()
            while (wait := max(self._next_start, self._paused_until) - monotonic()) > 0:
                await asyncio.sleep(wait)
            self._next_start = monotonic() + self._interval
            self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._freed.set()

    def speed_up(self) -> None:
        self._allowed = min(self._most, self._allowed + 1 / self._allowed**0.5)

    def back_off(self, seconds: float) -> None:
        now = monotonic()
        # The requests that were in flight together are turned away together: halve once.
        if now >= self._paused_until:
            self._allowed = max(1.0, self._allowed / 2)
        self._paused_until = max(self._paused_until, now + seconds)
