"""Replays as many sources as there is time for, chosen so that they can stand for the rest.

This is priority sampling (Duffield, Lund and Thorup): a source's place in the order is its size over a
random number. The large ones, which make most of a bill, come first, and each small one stands for several.
"""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from graticule.evaluate.methods import Subject
from graticule.evaluate.replay import Replay
from graticule.evaluate.sessions import Dialects
from graticule.evaluate.sources import Library, Source
from graticule.evaluate.totals import Totals
from graticule.wire.document import Refusal

_TURNS = 4
"""One source has this part of the time, before the others get theirs."""


class Sample(NamedTuple):
    by_agent: dict[str, Totals]
    """Scaled up to all of the sources."""
    read: int
    unfinished: int
    """Sources of which only the start was replayed."""


def replayed(
    source: Source, library: Library, subjects: Sequence[Subject], dialects: Dialects, totals: Totals
) -> Iterator[float]:
    """Adds to the totals, and after each request yields the share of the source that is done."""
    sessions = library.sessions(source)
    done, length = 0, sum(len(session.steps) for session in sessions)
    for session in sessions:
        try:
            for _ in Replay(session, subjects, dialects, totals):
                done += 1
                yield done / length
        except Refusal as error:
            library.problems.append(f"{source.path}: {error.message}")


@dataclass
class _Run:
    """The replay of one source, which can pause."""

    source: Source
    totals: Totals
    requests: Iterator[float]
    done: float = 0


def sample(
    sources: Sequence[Source],
    library: Library,
    subjects: Sequence[Subject],
    dialects: Dialects,
    seconds: float,
    progress: Callable[[float], None],
    clock: Callable[[], float] = time.monotonic,
) -> Sample:
    """`progress` is told the share that is done, of the work or of the time."""
    started, size = clock(), sum(source.size for source in sources) or 1
    deadline, waiting, runs = started + seconds, _in_order(sources), list[_Run]()
    work = 0.0

    def advance(run: _Run, until: float) -> None:
        nonlocal work
        for done in run.requests:
            work, run.done = work + (done - run.done) * run.source.size / size, done
            progress(min(1, max(work, (clock() - started) / seconds)))
            if clock() > until:
                return
        run.done = 1

    while waiting and (clock() < deadline or not any(run.totals.requests for run in runs)):
        source, totals = waiting.popleft()[1], Totals.empty(len(subjects))
        runs.append(_Run(source, totals, replayed(source, library, subjects, dialects, totals)))
        advance(runs[-1], min(deadline, clock() + seconds / _TURNS))
    for run in runs:
        if run.done < 1 and clock() < deadline:
            advance(run, deadline)

    # What a source stands for follows from the highest priority that was left out.
    thresholds = {source.agent: priority for priority, source in reversed(waiting)}
    parts = defaultdict(list)
    for run in runs:
        if run.totals.requests:
            weight = max(1, thresholds.get(run.source.agent, 0) / max(1, run.source.size))
            parts[run.source.agent].append((run.totals, weight / run.done))
    by_agent = {agent: Totals.of(len(subjects), own) for agent, own in parts.items()}
    return Sample(by_agent, len(runs), sum(run.done < 1 for run in runs))


def _in_order(sources: Sequence[Source]) -> deque[tuple[float, Source]]:
    """By priority, except that the first of each agent goes ahead of all others."""
    chance = Random(0)
    ranked = sorted(((max(1, s.size) / (1 - chance.random()), s) for s in sources), key=lambda pair: -pair[0])
    firsts = {source.agent: source for _, source in reversed(ranked)}
    return deque(sorted(ranked, key=lambda pair: pair[1] is not firsts[pair[1].agent]))
