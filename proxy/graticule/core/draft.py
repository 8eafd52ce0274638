"""A view in the making: what stages read, and the one place where their edits take effect."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Literal, TypeVar, cast

from graticule.core.budget import Room
from graticule.core.conversation import MESSAGE_FRAMING, Call, Count, Message, Role, Tier, Voice
from graticule.core.edits import (
    Allow,
    Carry,
    Collect,
    Digest,
    DigestBudget,
    Edit,
    Evict,
    Label,
    Note,
    Project,
    Resolution,
    Restore,
    Section,
    Shorten,
    Warn,
)
from graticule.core.marks import FRAME_TOKENS, RECALL_TOOL
from graticule.core.policy import Policy
from graticule.core.scratch import ReadTooEarly, Scratch
from graticule.core.view import NO_MESSAGE, Entry, Event, Fate, Item, View

T = TypeVar("T")

JOINT = 4
"""Tokens for joining a suffix to a text, with a margin for how the tokenizer treats the seam."""
_STRAY_FRAME = FRAME_TOKENS + 35
"""Tokens for the marker and the frame around a result whose call has left, at most."""

BY_ROLE = {
    Role.SYSTEM: (Voice.SYSTEM, Tier.TENURED, "system text"),
    Role.USER: (Voice.HUMAN, Tier.WORKING, "user message"),
    Role.ASSISTANT: (Voice.MODEL, Tier.WORKING, "the model's words"),
    Role.TOOL: (Voice.OUTPUT, Tier.EPHEMERAL, "tool output"),
}
_UNCLASSIFIED = (Voice.DOUBTFUL, Tier.WORKING, "could not be classified")
"""For a `user` message until classify has spoken, so that a failure there promotes nothing."""
_MAYBE_HUMAN = (Voice.HUMAN, Voice.DOUBTFUL)


class InvalidEdit(Exception):
    """A stage asked for something that would break a promise."""


class Draft:
    """Stages only read this. They must not look past `end`, which is the future of this point."""

    def __init__(self, history: Sequence[Message], view: View, policy: Policy, room: Room, count: Count):
        self.history = history
        self.view = view
        self.policy = policy
        self.room = room
        self.count = count
        self.arrived = range(0)
        """The positions that are new at this point."""
        self.cued: Sequence[tuple[str, str]] = ()
        self.full = False
        """Whether this collection is for want of room, and not only because its turn has come."""
        self.is_due = False
        """Whether a stage has asked for a collection at this point."""
        self._scratch: Scratch | None = None
        self._late: list[int] = []
        """The late results that this collection began with."""

    @property
    def collecting(self) -> bool:
        return self._scratch is not None

    @property
    def scratch(self) -> Scratch:
        if self._scratch is None:
            raise ReadTooEarly("no collection has begun")
        return self._scratch

    @property
    def allowances(self) -> dict[int, Allow]:
        return self.scratch.allowances

    @property
    def projections(self) -> dict[int, Project]:
        return self.scratch.projections

    @property
    def end(self) -> int:
        return len(self.view.items)

    @property
    def turn(self) -> int:
        return self.view.items[-1].turn if self.view.items else 0

    @property
    def limit(self) -> int:
        """The room, stretched by the documents that are in view."""
        if self.room.ceiling == self.room.size:
            return self.room.size
        whole = (e.position for e in self.view.entries.values() if e.text is None)
        return self.room.stretched(sum(map(self.document_tokens, whole)))

    @property
    def spare(self) -> int:
        return self.limit - self.view.tokens

    def document_tokens(self, position: int) -> int:
        """The size of a message if it may stretch the budget, else 0."""
        tokens = self.history[position].tokens
        return tokens if self.room.is_document(tokens) and self.label(position).voice in _MAYBE_HUMAN else 0

    def item(self, position: int) -> Item:
        return self.view.items[position]

    def label(self, position: int) -> Label:
        return self.view.items[position].label

    def visible(self) -> list[int]:
        return [position for position in self.view.entries if position != NO_MESSAGE]

    def is_whole(self, position: int) -> bool:
        entry = self.view.entries.get(position)
        return entry is not None and entry.text is None

    def is_sealed(self, position: int) -> bool:
        """Whether a result may not be cut. The recall tool's are pages already."""
        call = self.item(position).call
        return self.history[position].sealed or (call is not None and call.name == RECALL_TOOL)

    def cues(self, kind: str) -> list[str]:
        """What the journal says happened at this point, outside the history."""
        return [text for own, text in self.cued if own == kind]

    def exchanges(self) -> list[list[int]]:
        """The visible messages, oldest first, in the groups in which they stay or leave."""
        return [list(group) for _, group in groupby(self.visible(), lambda p: self.item(p).exchange)]

    def carried(self, kind: Callable[[], T]) -> T:
        """What a stage last carried of this type, or else a new one. The built-in stages carry one `State`."""
        found = self.view.carried.get(cast(type, kind))
        return kind() if found is None else cast(T, found)

    def note_host(self) -> int | None:
        """The newest message that may carry a note. Between collections only a new one can."""
        for position in (
            sorted(self.view.entries, reverse=True) if self.collecting else reversed(self.arrived)
        ):
            if position == NO_MESSAGE or self.history[position].role in (Role.USER, Role.TOOL):
                return position
        return None

    def append(self, end: int) -> None:
        """Take in the history up to `end`. Calls pair with results by position, since ids repeat."""
        view, self.arrived = self.view, range(self.end, end)
        turn, start, waiting = self.turn, self.end, dict[str | None, deque[Call]]()
        for position in self.arrived:
            message = self.history[position]
            if message.role is Role.ASSISTANT:
                turn, start = turn + 1, self.item(position - 1).exchange if message.joins else position
                for call in message.calls:
                    waiting.setdefault(call.id, deque()).append(call)
            elif turn == 0:
                start = position
            if message.role in (Role.USER, Role.TOOL):
                view.newest = start
            calls = waiting.get(message.answers)
            if message.late and not calls:
                calls = deque(
                    c for c in self.history[position - message.late].calls if c.id == message.answers
                )
            label = Label(position, *(_UNCLASSIFIED if message.role is Role.USER else BY_ROLE[message.role]))
            view.items.append(Item(turn, start, calls.popleft() if calls else None, label))
            if start < self.arrived.start and start not in view.entries and message.role is not Role.SYSTEM:
                self._decide(position, Fate.ARCHIVED, "select", "continues an exchange that has left")
            else:
                self._put(Entry(position, message.tokens))
            if message.late:
                self._pair(position)

    def begin_collection(self, visible: list[int]) -> None:
        """Start again from the originals, so that nothing is ever an extract of an extract."""
        view, self._scratch = self.view, Scratch()
        self.full = view.tokens > self.policy.fill * self.limit
        for position in view.digested:
            self._decide(position, Fate.ARCHIVED, "select", "its extracts made way for denser ones")
        for position in visible:
            if self.item(position).fate is not Fate.KEPT:
                self._decide(position, Fate.KEPT, "", "")
        view.entries = {position: Entry(position, self.history[position].tokens) for position in visible}
        view.tokens = sum(entry.tokens for entry in view.entries.values())
        view.events, view.digested = (), []
        self._late = [position for position in visible if self.history[position].late]
        for position in self._late:
            self._pair(position)

    def apply(self, stage: str, edits: Iterable[Edit]) -> None:
        """Apply edits as they come, so that a stage which yields them sees the effect of each."""
        for edit in edits:
            match edit:
                case Label():
                    self.view.items[edit.position] = self.item(edit.position)._replace(label=edit)
                case Evict():
                    self._evict(stage, edit)
                case Restore():
                    self._restore(stage, edit)
                case Collect():
                    self.is_due = True
                case Allow():
                    if not self.is_sealed(edit.position):
                        self.allowances[edit.position] = edit
                case Project():
                    self._project(stage, edit)
                case Shorten():
                    self._shorten(stage, edit)
                case Section():
                    if edit.lines:
                        self.scratch.sections.append(edit)
                case DigestBudget():
                    self.scratch.budget = edit
                case Digest():
                    self._attach(self._digest_host(), edit.text, "suffix")
                    self.record(stage, "digest", edit.why)
                case Note():
                    if (host := self.note_host()) is not None:
                        self._attach(host, edit.text, "reminder" if edit.trusted else "suffix")
                        self.record(stage, "note", edit.why)
                case Warn():
                    self.record(stage, "warning", edit.why)
                case Carry():
                    self.view.carried[type(edit.value)] = edit.value
                case _:
                    raise InvalidEdit(f"{stage} returned {type(edit).__name__}, which is no edit")

    def record(self, stage: str, kind: str, why: str) -> None:
        self.view.events += (Event(self.turn, stage, kind, why),)

    def _evict(self, stage: str, edit: Evict) -> None:
        start = position = self.item(edit.position).exchange
        while position < self.end and self.item(position).exchange == start:
            outdated = edit.outdated and position == edit.position
            if position in self.view.entries and (outdated or not self._must_stay(position)):
                self.view.tokens -= self.view.entries.pop(position).tokens
                self._decide(position, Fate.ARCHIVED, stage, edit.why)
            position += 1
        for late in self._late:
            self._pair(late)

    def _restore(self, stage: str, edit: Restore) -> None:
        if not self.collecting:
            raise InvalidEdit(f"{stage} tried to restore a message between collections")
        start = position = self.item(edit.position).exchange
        while position < self.end and self.item(position).exchange == start:
            self._put(Entry(position, self.history[position].tokens))
            self._decide(position, Fate.KEPT, stage, edit.why)
            position += 1
        self.view.entries = dict(sorted(self.view.entries.items()))

    def _pair(self, position: int) -> None:
        """A late result lies in another exchange than its call, and a provider takes neither alone."""
        entry, asker = self.view.entries.get(position), position - self.history[position].late
        if entry is None and asker in self.view.entries:
            self._evict("select", Evict(asker, "its late result has left"))
        elif entry and not entry.stray and asker not in self.view.entries:
            self._put(entry._replace(stray=True, tokens=entry.tokens + _STRAY_FRAME))

    def _must_stay(self, position: int) -> bool:
        """System text stays, unless the client has said the same again, or set the same thing anew."""
        message = self.history[position]
        later = (self.history[p].topic for p in reversed(self.view.entries) if p > position)
        return message.role is Role.SYSTEM and not message.passing and message.topic not in later

    def _project(self, stage: str, edit: Project) -> None:
        self.projections[edit.position] = edit
        if edit.resolution is Resolution.NONE:
            self._decide(edit.position, Fate.ARCHIVED, stage, edit.why)
        elif edit.position not in self.view.entries:
            self._decide(edit.position, Fate.DIGESTED, stage, f"{edit.resolution}: {edit.why}")
            self.view.digested.append(edit.position)

    def _shorten(self, stage: str, edit: Shorten) -> None:
        message, entry = self.history[edit.position], self.view.entries[edit.position]
        if message.role in (Role.ASSISTANT, Role.SYSTEM) or message.sealed:
            raise InvalidEdit(f"{stage} tried to edit {message.role} text")
        if message.handle not in edit.text:
            raise InvalidEdit(f"{stage} shortened a message without naming its handle")
        entry = entry._replace(text=edit.text, attachments=edit.attachments)
        self._put(entry._replace(tokens=self.measure(entry)))
        self._decide(edit.position, Fate.SHORTENED, stage, edit.why)

    def measure(self, entry: Entry) -> int:
        tokens = sum(self.count(added) + JOINT for added in (entry.suffix, entry.reminder) if added)
        if entry.position == NO_MESSAGE:
            return tokens + MESSAGE_FRAMING
        message = self.history[entry.position]
        if entry.stray:
            tokens += _STRAY_FRAME
        if entry.text is not None:
            tokens += self.count(entry.text) - message.text_tokens
        return (
            tokens
            + message.tokens
            - message.attachment_tokens
            + sum(message.attachments[: entry.attachments])
        )

    def _digest_host(self) -> int:
        opening = [p for p in self.visible() if self.item(p).turn == 0 and self.history[p].role is Role.USER]
        return opening[-1] if opening else NO_MESSAGE

    def _attach(self, position: int, text: str, slot: Literal["suffix", "reminder"]) -> None:
        entry = self.view.entries.get(position, Entry(NO_MESSAGE, 0, text=""))
        joined = "\n\n".join(filter(None, (getattr(entry, slot), text)))
        entry = entry._replace(suffix=joined) if slot == "suffix" else entry._replace(reminder=joined)
        self._put(entry._replace(tokens=self.measure(entry)))

    def _put(self, entry: Entry) -> None:
        old = self.view.entries.get(entry.position)
        self.view.tokens += entry.tokens - (old.tokens if old else 0)
        self.view.entries[entry.position] = entry

    def _decide(self, position: int, fate: Fate, stage: str, why: str) -> None:
        self.view.items[position] = self.item(position)._replace(fate=fate, stage=stage, why=why)


Stage = Callable[[Draft], Iterable[Edit]]
