"""What a stage may ask for. One list of these yields the request, the archive rows and the log.

The edits are few so that an invalid request is hard to ask for: exchanges leave whole, and the
model's words and system text cannot be changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from graticule.core.conversation import Tier, Voice


class Resolution(StrEnum):
    WHOLE = "whole"
    EXTRACT = "extract"
    OPEN = "open work"
    ACCOUNT = "account"
    SIGNATURE = "signature"
    INDEX = "index"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Label:
    """Say whose a message is and how long it should live."""

    position: int
    voice: Voice
    tier: Tier
    why: str
    rule: float = 0.0
    """How much it reads like a standing rule, from 0 to 1."""
    pinned: bool = False
    words: str | None = None
    """The human's own part of the text, if their client has added to it."""


@dataclass(frozen=True, slots=True)
class Evict:
    """Archive the exchange that holds this message. System messages in it stay."""

    position: int
    why: str
    outdated: bool = False
    """The message is system text that a later one stands for, and may leave too."""


@dataclass(frozen=True, slots=True)
class Restore:
    """Bring the archived exchange that holds this message back into the view, as it was."""

    position: int
    why: str


@dataclass(frozen=True, slots=True)
class Collect:
    """Ask for a collection now, although the view fits."""

    why: str


@dataclass(frozen=True, slots=True)
class Allow:
    """Set the size that a visible message is to be brought down to."""

    position: int
    tokens: int
    why: str


@dataclass(frozen=True, slots=True)
class Project:
    """Say how much of a message is shown, in its place or, once it has left, in the digest."""

    position: int
    resolution: Resolution
    why: str
    passages: tuple[int, ...] = ()
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Shorten:
    """Replace the text of a user or tool message. The new text must name the message's handle."""

    position: int
    text: str
    why: str
    attachments: int = 0
    """How many of its attachments stay."""


class Authority(IntEnum):
    """The order of the digest's sections, highest first."""

    RULES = 80
    USER = 70
    CHANGES = 60
    REQUEST = 50
    OPEN = 40
    """What is in force or open. From here up, a quotation is not labelled as mere data."""
    NOTES = 30
    ACCOUNT = 20
    FILES = 10


@dataclass(frozen=True, slots=True)
class Section:
    """Add a part to the digest of this collection. One that comes before `select` has its room set aside."""

    heading: str
    lines: Sequence[str]
    authority: int = Authority.NOTES
    trusted: bool = False
    """It holds only the words of the user or the policy. Anything else stands in the frame for data."""


@dataclass(frozen=True, slots=True)
class DigestBudget:
    """Share out the digest's tokens."""

    quotes: int
    open_work: int
    evidence: int
    capacity: int
    """What `evidence` would be but for an outsize exchange, which must not shrink the memory."""


@dataclass(frozen=True, slots=True)
class Digest:
    """Set the text that stands for what has left. It joins the opening user message."""

    text: str
    why: str


@dataclass(frozen=True, slots=True)
class Note:
    """Attach text to the newest message, where it stays until the next collection."""

    text: str
    why: str
    trusted: bool = False
    """It holds nothing that a tool returned, so it may stand outside the tool's result."""


@dataclass(frozen=True, slots=True)
class Warn:
    """Tell the reader of the log."""

    why: str


@dataclass(frozen=True, slots=True)
class Carry:
    """Hand a value to later stages and turns, under its type. It must never change afterwards."""

    value: object


Edit = (
    Label
    | Evict
    | Restore
    | Collect
    | Allow
    | Project
    | Shorten
    | Section
    | DigestBudget
    | Digest
    | Note
    | Warn
    | Carry
)
