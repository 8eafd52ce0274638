"""Threads for work that the event loop must not do, kept apart so that cheap work never queues behind dear work."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from graticule.engine.folding import PACE

T = TypeVar("T")
_LONG_REPLAY = 30_000
"""In tokens. It takes several collections, and so many times as long as a warm turn."""


class _Interrupted(Exception):
    """Costs little, since the fold resumes from its checkpoints."""


class Lanes:
    """Python runs one thread at a time, so more threads for dear work would only slow the cheap work.

    Long replays take turns on a single one. A second try of the same request thus finds the first one's work done.
    """

    def __init__(self, give_way: Callable[[], None] = lambda: None) -> None:
        """A replay calls `give_way` between its steps."""
        self._give_way = give_way
        self._small = ThreadPoolExecutor(16, "graticule-small")
        self._large = ThreadPoolExecutor(3, "graticule-large")
        self._replays = ThreadPoolExecutor(1, "graticule-replay")

    def close(self) -> None:
        for lane in (self._small, self._large, self._replays):
            lane.shutdown(cancel_futures=True)

    async def small(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._small, work, *arguments)

    async def large(self, work: Callable[..., T], *arguments: Any) -> T:
        """The work may be begun twice. It stops when the caller is cancelled."""
        loop, is_wanted = asyncio.get_running_loop(), True

        def paced(may_be_long: bool) -> T:
            def pace(backlog: int) -> None:
                if not is_wanted or (backlog > _LONG_REPLAY and not may_be_long):
                    raise _Interrupted
                if may_be_long:
                    self._give_way()

            PACE.set(pace)
            return work(*arguments)

        try:
            return await loop.run_in_executor(self._large, paced, False)
        except _Interrupted:
            return await loop.run_in_executor(self._replays, paced, True)
        finally:
            is_wanted = False
