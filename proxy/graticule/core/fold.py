"""The rewrite, as a fold over the points at which the client made a request."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from graticule.core.budget import OverBudget, Room
from graticule.core.conversation import Count, Message, Role
from graticule.core.draft import Draft, InvalidEdit, Stage
from graticule.core.fallback import drop_oldest
from graticule.core.lru import LRU
from graticule.core.policy import Policy
from graticule.core.promises import broken_promises
from graticule.core.view import View

Stages = tuple[tuple[str, Stage], ...]
Runner = Callable[[Draft, str, Stage], None]

_KEY_BYTES, _RECENT = 32, 4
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
class Terms:
    """Everything besides the history that the fold depends on, from history length `since` on."""

    since: int
    fingerprint: str
    policy: Policy
    pipeline: Pipeline
    room: Room


class Cue(NamedTuple):
    """Something that happened outside the history, and the point at which it did."""

    point: int
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class Folded:
    view: View
    fallbacks: frozenset[int]
    """The points at which the pipeline failed. A replay must be told, in case it works by then."""


class Chain:
    """A history, and a hash for each prefix at which a request ended."""

    def __init__(self, history: Sequence[Message], seed: bytes) -> None:
        self.history, self._seed, assistant = history, seed, Role.ASSISTANT
        self.points = [i for i, message in enumerate(history) if message.role is assistant and i]
        self.points.append(len(history))
        self._keys = b"".join([message.key for message in history])
        self._hashes: list[bytes] = []
        """Of the last points. A warm request needs only a few."""

    def hash_at(self, index: int = -1) -> bytes:
        from_end = index % len(self.points) - len(self.points)
        if -from_end > len(self._hashes):
            running, start, self._hashes = sha256(self._seed), 0, []
            for point in self.points[-_RECENT:] if -from_end <= _RECENT else self.points:
                running.update(self._keys[start : (start := point * _KEY_BYTES)])
                self._hashes.append(running.digest())
        return self._hashes[from_end]


def _apply(draft: Draft, name: str, stage: Stage) -> None:
    draft.apply(name, stage(draft))


class Fold:
    """Checkpoints only save work: a miss replays the history and reaches the same view."""

    def __init__(self, count: Count, checkpoint_messages: int = 1_600_000) -> None:
        self._count = count
        self._checkpoints: LRU[bytes, Folded] = LRU(checkpoint_messages)

    def __call__(
        self,
        chain: Chain,
        schedule: Sequence[Terms],
        fallbacks: frozenset[int] = frozenset(),
        run: Runner = _apply,
        cues: Sequence[Cue] = (),
    ) -> Folded:
        done, view = 0, View()
        for index in reversed(range(len(chain.points))):
            if found := self._checkpoints.get(_key(chain, index, schedule, fallbacks, cues)):
                done, view, fallbacks = index + 1, found.view, fallbacks | found.fallbacks
                break
        starts = [terms.since for terms in schedule]
        shared = True
        for index in range(done, len(chain.points)):
            point = chain.points[index]
            terms = schedule[max(0, bisect_left(starts, point + 1) - 1)]
            step = _Step(chain.history, view.copy() if shared else view, terms, self._count, run)
            step.draft.cued = [(cue.kind, cue.text) for cue in cues if cue.point == point]
            if not step.advance(point, fall_back=point in fallbacks):
                fallbacks |= {point}
            view = step.draft.view
            # The point before the last as well, for clients that respell their newest message.
            if shared := index >= len(chain.points) - 2:
                folded = Folded(view, frozenset(p for p in fallbacks if p <= point))
                self._checkpoints.put(_key(chain, index, schedule, fallbacks, cues), folded, point + 2000)
        # Clients go back a turn or two at most, and older checkpoints would crowd out other conversations.
        if done >= _RECENT - 1 and done < len(chain.points):
            self._checkpoints.discard(_key(chain, done - _RECENT + 1, schedule, fallbacks, cues))
        return Folded(view, fallbacks)


def _key(
    chain: Chain, index: int, schedule: Sequence[Terms], fallbacks: frozenset[int], cues: Sequence[Cue]
) -> bytes:
    point = chain.points[index]
    terms = [(t.since, t.fingerprint, t.room) for t in schedule if t.since <= point]
    past = terms, sorted(p for p in fallbacks if p <= point), [cue for cue in cues if cue.point <= point]
    return chain.hash_at(index) + ascii(past).encode()


class _Step:
    def __init__(self, history: Sequence[Message], view: View, terms: Terms, count: Count, run: Runner):
        self.draft = Draft(history, view, terms.policy, terms.room, count)
        self._pipeline = terms.pipeline
        self._run = run
        self._visible: list[int] | None = None

    def advance(self, point: int, *, fall_back: bool) -> bool:
        """Fold in the history up to `point`, and say whether the pipeline managed it."""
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
        return failure is None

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
        if draft.spare < 0 or len(draft.view.entries) < draft.end or draft.policy.rules:
            draft.apply("fallback", drop_oldest(draft))
        if draft.spare < 0:
            raise OverBudget
        if broken := next(broken_promises(draft), None):
            raise InvalidEdit(broken)
        self._end_collection()
