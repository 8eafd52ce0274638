"""The rewrite, as a fold over the points at which the client made a request."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from operator import itemgetter
from typing import NamedTuple

from graticule.core.budget import OverBudget, Room
from graticule.core.caches import CHECKPOINT_BYTES, MILESTONE_BYTES
from graticule.core.checkpoints import Checkpoints
from graticule.core.conversation import Count, Message, Role
from graticule.core.draft import Draft, InvalidEdit, Stage
from graticule.core.fallback import drop_oldest
from graticule.core.policy import Policy
from graticule.core.promises import broken_promises
from graticule.core.view import View

Stages = tuple[tuple[str, Stage], ...]
Runner = Callable[[Draft, str, Stage], None]
Pace = Callable[[int], None]
"""Hears before each step of a replay how many tokens are left. It may raise."""

_KEY_BYTES, _RECENT = 32, 4
_MILESTONE_POINTS = 8
"""With one at each collection too, a rewind replays fewer steps than this, and only cheap ones."""
_MIN_GROWTH = 0.15
"""The share of the room that must be new before a view that fits counts as full again."""


@dataclass(frozen=True, slots=True)
class Pipeline:
    arrive: Stages
    """Run at every point, on what is new."""
    collect: Stages
    annotate: Stages
    """Run last at every point, to attach notes."""


@dataclass(frozen=True, slots=True)
class ActivePolicy:
    """Everything besides the history that the fold depends on, from history length `since` on."""

    since: int
    fingerprint: str
    policy: Policy
    pipeline: Pipeline
    room: Room


class Cue(NamedTuple):
    """Something that happened outside the history, and the length of history from which it counts."""

    point: int
    kind: str
    text: str


class Chain:
    """A history, and a hash for each prefix at which a request ended."""

    def __init__(self, history: Sequence[Message], seed: bytes) -> None:
        self.history, self.seed, assistant = history, seed, Role.ASSISTANT
        self.points = [i for i, message in enumerate(history) if message.role is assistant and i]
        self.points.append(len(history))
        self._keys = b"".join([message.key for message in history])
        self._hashes: list[bytes] = []
        """Of the last points. A warm request needs only a few."""

    def hash_at(self, index: int = -1) -> bytes:
        from_end = index % len(self.points) - len(self.points)
        if -from_end > len(self._hashes):
            running, start, self._hashes = sha256(self.seed), 0, []
            for point in self.points[-_RECENT:] if -from_end <= _RECENT else self.points:
                running.update(self._keys[start : (start := point * _KEY_BYTES)])
                self._hashes.append(running.digest())
        return self._hashes[from_end]


def run_stage(draft: Draft, name: str, stage: Stage) -> None:
    draft.apply(name, stage(draft))


class Fold:
    """Safe to call from several threads."""

    def __init__(
        self, count: Count, latest_bytes: int = CHECKPOINT_BYTES, milestone_bytes: int = MILESTONE_BYTES
    ) -> None:
        self._count, self._checkpoints = count, Checkpoints(latest_bytes, milestone_bytes)

    def __call__(
        self,
        chain: Chain,
        schedule: Sequence[ActivePolicy],
        fallbacks: frozenset[int] = frozenset(),
        run: Runner = run_stage,
        cues: Sequence[Cue] = (),
        pace: Pace | None = None,
    ) -> View:
        points, key = chain.points, _Keys(chain, schedule, cues)
        done, view = 0, View()
        for index in reversed(range(len(points))):
            if found := self._checkpoints.get(key(index, fallbacks)):
                done, view, fallbacks = index + 1, found, fallbacks | found.fallbacks
                break
        # The point before the last as well, for clients that respell their newest message.
        latest, starts, is_kept = len(points) - 2, [terms.since for terms in schedule], True
        backlog = _tokens(chain.history[len(view.items) : points[latest]])
        for index in range(done, len(points)):
            point, collections = points[index], view.collections
            if pace and index < latest:
                pace(backlog)
                backlog -= _tokens(chain.history[len(view.items) : point])
            terms = schedule[max(0, bisect_left(starts, point + 1) - 1)]
            step = _Step(chain.history, view.copy() if is_kept else view, terms, self._count, run)
            step.draft.cued = [(cue.kind, cue.text) for cue in cues if step.draft.end < cue.point <= point]
            step.advance(point, fall_back=point in fallbacks)
            view = step.draft.view
            fallbacks |= view.fallbacks
            has_collected = view.collections > collections
            if is_milestone := has_collected or (index + 1) % _MILESTONE_POINTS == 0:
                self._checkpoints.put_milestone(key(index, fallbacks), view, has_own_state=has_collected)
            if index >= latest:
                self._checkpoints.put_latest(key(index, fallbacks), view)
            is_kept = is_milestone or index >= latest
        if _RECENT - 1 <= done < len(points):
            self._checkpoints.outdate(key(done - _RECENT + 1, fallbacks))
        return view


def _tokens(messages: Sequence[Message]) -> int:
    return sum(message.tokens for message in messages)


class _Keys:
    """Names the view at each point by all that it depends on."""

    def __init__(self, chain: Chain, schedule: Sequence[ActivePolicy], cues: Sequence[Cue]) -> None:
        changes = [(terms.since, (terms.fingerprint, terms.room)) for terms in schedule]
        running, self._chain = sha256(), chain
        self._starts, self._digests = list[int](), [running.digest()]
        for start, change in sorted([*changes, *((cue.point, cue) for cue in cues)], key=itemgetter(0)):
            running.update(ascii((start, change)).encode())
            self._starts.append(start)
            self._digests.append(running.digest())

    def __call__(self, index: int, fallbacks: frozenset[int]) -> bytes:
        point = self._chain.points[index]
        failed = ascii(sorted(p for p in fallbacks if p <= point)).encode() if fallbacks else b"[]"
        return self._chain.hash_at(index) + self._digests[bisect_left(self._starts, point + 1)] + failed


class _Step:
    def __init__(
        self, history: Sequence[Message], view: View, terms: ActivePolicy, count: Count, run: Runner
    ):
        self.draft = Draft(history, view, terms.policy, terms.room, count)
        self._pipeline = terms.pipeline
        self._run = run
        self._visible: list[int] | None = None

    def advance(self, point: int, *, fall_back: bool) -> None:
        """Fold in the history up to `point`."""
        draft = self.draft
        draft.append(point)
        carried = dict(draft.view.carried)
        try:
            self._run_all(self._pipeline.arrive)
            carried = dict(draft.view.carried)
            failure = "the pipeline failed here before" if fall_back else self._attempt(carried)
        except Exception as error:  # A stage may be anyone's code, and the agent must keep working.
            failure = f"{type(error).__name__}: {error}"
        if failure is not None:
            self._fall_back(failure, carried)

    def _attempt(self, carried: dict[type, object]) -> str | None:
        draft, pipeline = self.draft, self._pipeline
        if not self._due():
            self._run_all(pipeline.annotate)
            if draft.view.tokens <= draft.room.size or draft.spare >= 0:
                return None
        self._begin_collection(carried)
        self._run_all(pipeline.collect + pipeline.annotate)
        failure = next(broken_promises(draft), None)
        if failure is None:
            self._end_collection()
        return failure

    def _due(self) -> bool:
        draft, view, policy = self.draft, self.draft.view, self.draft.policy
        if policy.collect != "on_overflow" and draft.turn - view.collected_turn >= policy.collect:
            return True
        if draft.is_due:
            return True
        if view.names_tool and not policy.recall.tool:
            return True
        if any(position not in view.entries for position in draft.arrived):
            return True
        if view.tokens <= policy.fill * draft.room.size:
            return False
        limit, growth = draft.limit, view.tokens - view.collected_tokens
        return view.tokens > limit or (view.tokens > policy.fill * limit and growth > _MIN_GROWTH * limit)

    def _run_all(self, stages: Stages) -> None:
        for name, stage in stages:
            self._run(self.draft, name, stage)

    def _end_collection(self) -> None:
        view = self.draft.view
        view.collections += 1
        view.names_tool = self.draft.policy.recall.tool
        view.collected_turn, view.collected_tokens = self.draft.turn, view.tokens

    def _begin_collection(self, carried: dict[type, object]) -> None:
        """Undo whatever ran since `carried` was taken, so that a replay starts from the same state."""
        if self._visible is None:
            self._visible = self.draft.visible()
        self.draft.view.carried = dict(carried)
        self.draft.begin_collection(self._visible)

    def _fall_back(self, failure: str, carried: dict[type, object]) -> None:
        draft = self.draft
        self._begin_collection(carried)
        draft.record("fallback", "fallback", failure)
        draft.view.fallbacks |= {draft.end}
        if draft.spare < 0 or len(draft.view.entries) < draft.end or draft.policy.rules:
            draft.apply("fallback", drop_oldest(draft))
        if draft.spare < 0:
            raise OverBudget
        if broken := next(broken_promises(draft), None):
            raise InvalidEdit(broken)
        self._end_collection()
