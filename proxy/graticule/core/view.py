"""The state of the fold: what is forwarded for a history so far, and why."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from graticule.core.conversation import Call
from graticule.core.edits import Label

NO_MESSAGE = -1
"""The position of the user message that carries the digest when the history opens with none."""


class Fate(StrEnum):
    KEPT = "kept"
    SHORTENED = "shortened"
    DIGESTED = "digested"
    RECALLED = "recalled"
    """In a note. Only the log tells this from the fates beside it, by the text that is forwarded."""
    ARCHIVED = "archived"


class Entry(NamedTuple):
    """One forwarded message: the client's own, with `text` in place of its text if that is set."""

    position: int
    tokens: int
    text: str | None = None
    suffix: str = ""
    """A digest or a note, which may quote tool output."""
    reminder: str = ""
    """A note that holds none. A provider's profile may give it a message of its own."""
    attachments: int | None = None
    """How many of them stay, if not all."""
    stray: bool = False
    """A result whose call has left. No provider takes one, so it goes as a quotation."""

    @property
    def untouched(self) -> bool:
        return self.text is None and not self.suffix and not self.reminder and not self.stray


class Item(NamedTuple):
    """What is known of one message of the history, visible or not."""

    turn: int
    """The number of assistant messages up to here."""
    exchange: int
    """The position at which its exchange starts. Each opening message is an exchange of its own."""
    call: Call | None
    label: Label
    fate: Fate = Fate.KEPT
    stage: str = ""
    why: str = ""


class Event(NamedTuple):
    """A decision that concerns the view as a whole: a digest, a note, a warning or a fallback."""

    turn: int
    stage: str
    kind: str
    why: str


@dataclass(slots=True)
class View:
    """Holds positions and never messages, so that a checkpoint keeps no history alive."""

    entries: dict[int, Entry] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    tokens: int = 0
    carried: dict[type, object] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    """Since the last collection began."""
    digested: list[int] = field(default_factory=list)
    """The positions that the digest draws on. Each collection starts a new list."""
    collections: int = 0
    collected_turn: int = 0
    collected_tokens: int = 0
    names_tool: bool = False
    """Whether its markers may mention the recall tool."""
    fallbacks: frozenset[int] = frozenset()
    """The points at which the pipeline failed. A replay must be told, in case it works by then."""
    newest: int = 0
    """Where the messages that the model has not answered begin, with the call that asked for them."""

    def copy(self) -> View:
        return replace(self, entries=dict(self.entries), items=list(self.items), carried=dict(self.carried))

    def ordered(self) -> list[Entry]:
        """The entries as they are forwarded."""
        entries = list(self.entries.values())
        if NO_MESSAGE in self.entries:
            entries.sort(key=lambda entry: entry.position)
        return entries
