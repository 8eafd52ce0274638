"""What is stored. These shapes are the store's format: a new field needs a default."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec
from msgspec import Struct, structs

from graticule.core.conversation import Message
from graticule.core.fold import Cue

REWRITTEN = ("appended", "collected", "fallback")
"""The actions that forward something other than the original."""
SIGNS = ("rereads", "repeated_calls", "recalls", "dropped", "guessed_windows", "unbounded_requests")
"""That the proxy may have harmed an agent, or not protected it. Each is a column too."""


class StoreError(Exception):
    pass


class Unavailable(StoreError):
    """The database itself failed: it is full, locked, damaged or out of reach."""


def caller_id(secret: str | None, tenant: str | None = None) -> str:
    """Whose data this is. A credential goes no further than this hash."""
    # Spelled apart, or a tenant's name would serve as its key.
    spelling = f"graticule tenant {tenant!a}" if tenant else f"graticule caller {secret!a}"
    return sha256(spelling.encode()).hexdigest()[:32]


class Row(Struct, array_like=True, frozen=True):
    """What became of one message in one request."""

    handle: str
    role: str
    turn: int
    voice: str
    tier: str
    fate: str
    stage: str
    reason: str
    tokens_before: int
    tokens_after: int


class LoggedEvent(Struct, frozen=True):
    turn: int
    stage: str
    kind: str
    reason: str


class Record(Struct, kw_only=True):
    id: str
    time: float
    action: str
    """untouched, appended, collected, fallback, refused or brief."""
    dialect: str = "chat"
    parent: str | None = None
    """For an inner round or a brief, the client's request that it belongs to."""
    conversation: str = ""
    forked_from: str | None = None
    """For the first request of a fork, the conversation whose history it shares up to its last reply."""
    model: str = ""
    policy: str = ""
    scope: str | None = None
    """The scope of long-term memory that it drew on."""
    shadow: bool = False
    turn: int | None = None
    """How many replies its history holds. Where that is not noted, its last row has it."""
    budget: int = 0
    budget_setting: int | str | None = None
    """As it was asked for, which may be `auto`."""
    ratio: float = 1.0
    """The model's tokens for each of the rows'. The figures of the record itself are the model's."""
    tokens_before: int = 0
    tokens_after: int = 0
    """In shadow mode, what would have been forwarded."""
    cached_before: int = 0
    cached_after: int = 0
    """Of each, what a prompt cache that never expires would hold from the request before."""
    cache_seconds: int = 0
    """The lifetime that the client asked of the prompt cache, if it asked for one."""
    cache_expired: bool = False
    """Whether the request before was longer ago than the cache lasts."""
    signs: dict[str, int] = {}
    """Of harm, in what is new in this request."""
    unbounded: str | None = None
    """For a call to a model that could not be bounded: why not, and the remedy."""
    window_guessed: bool = False
    """Whether the budget rests on a guess at the model's window."""
    reply_withheld: bool = False
    """Whether the proxy answered the reply itself, and asked again."""
    events: list[LoggedEvent] = []
    timings_ms: dict[str, float] = {}
    status: int | None = None
    usage: dict[str, int] | None = None
    error: str | None = None

    def without_text(self) -> Record:
        """These may quote a call, a reply or an exception."""
        events = [
            structs.replace(e, reason="") if e.stage in ("rounds", "fallback") else e for e in self.events
        ]
        return structs.replace(self, events=events, error=self.error and "(its text is not kept)")

    def harm(self) -> dict[str, int]:
        """A count for each of `SIGNS`."""
        flags = {"guessed_windows": int(self.window_guessed), "unbounded_requests": int(bool(self.unbounded))}
        return dict.fromkeys(SIGNS, 0) | self.signs | flags

    @property
    def brief_output(self) -> int:
        """The output that no client got: a brief, or a reply that an inner round followed."""
        is_own = self.action == "brief" or self.reply_withheld
        return (self.usage or {}).get("completion", 0) if is_own else 0

    def columns(self) -> dict[str, object]:
        """What is also stored outside the JSON, to filter and add up by."""
        usage = self.usage or {}
        return {
            "model": self.model.replace("\0", " "),
            "action": self.action,
            "status": self.status,
            "parent": self.parent,
            "forked_from": self.forked_from,
            "scope": self.scope,
            "shadow": int(self.shadow),
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "cached_before": self.cached_before,
            "cached_after": self.cached_after,
            "usage_prompt": _storable(usage.get("prompt")),
            "usage_cached": _storable(usage.get("cached")),
            "usage_written": _storable(usage.get("cache_written")),
            "cache_seconds": self.cache_seconds,
            "cache_expired": int(self.cache_expired),
            "brief_output": _storable(self.brief_output) or 0,
            **self.harm(),
        }


def _storable(count: int | None) -> int | None:
    """An upstream may claim any number, and a column has 64 bits."""
    return count if count is not None and abs(count) < 2**63 else None


class PolicySpan(Struct, array_like=True, frozen=True):
    """A policy and a room, in force from a history length on."""

    since: int
    policy: str
    size: int
    ceiling: int


class Calibration(Struct, frozen=True):
    """What is known of how a model counts, and of how long a prompt it takes."""

    model: str = ""
    ratio: float = 1.0
    window: int | None = None
    limit: int | None = None
    """For the prompt alone: a guess, after an overflow that the provider's figures did not explain."""
    input_only: bool = False
    """Whether the window is for the prompt alone, so that the reply takes none of it."""


class WholeTools(Struct, frozen=True):
    """Of the tools that are deferred, those that a request carried in `tools` all the same."""

    names: tuple[str, ...]
    native: bool
    """Whether the provider loads the others."""


class JournalEntry(Struct, frozen=True):
    """All that does not follow from the history, up to one request. Older entries can thus expire."""

    spans: tuple[PolicySpan, ...] = msgspec.field(name="stints")
    algorithm: int = 1
    """The version of the stages that folded it."""
    fallbacks: frozenset[int] = frozenset()
    collections: int = 0
    fit: Calibration | None = None
    learned: Calibration | None = None
    """From this request's reply. It applies from the next request on, so that a retry is the same."""
    sizes: tuple[int, int] = (0, 0)
    """The request's tokens before and after."""
    time: float = 0
    whole: tuple[tuple[int, int], ...] = ()
    """The ranges of positions that it forwarded uncut, if it cut any."""
    warned: tuple[int, ...] = ()
    """Checksums of its warnings that something had to go."""
    cues: tuple[Cue, ...] = ()
    timers: dict[str, float] = {}
    """When each reminder's seconds began to run."""
    memory: tuple[int, float] = (0, 0)
    """The state of the scope when it was last drawn on."""
    awaited: tuple[bytes, ...] = ()
    """The key of the brief that has been asked for since the last collection, until it arrives."""
    tools: WholeTools | None = None
    tool_breaks: int = 0
    """How often the proxy has changed `tools`, and so broken the prompt cache."""
    settled: int = 0
    """If the client clears old results: the position that it has got to."""
    clocks: tuple[tuple[int, int], ...] = ()
    """The times of day in its opening that the client changes: which message, and which of its times."""


class Stem(Struct, frozen=True):
    """Leads from the model's replies to a request that had them, and shows what the client has edited since."""

    entry: bytes
    conversation: str
    times: tuple[int, ...]
    """A checksum of each time of day in its opening."""
    start: int
    sizes: tuple[int, ...]
    """The tokens of each message from that position on."""
    is_sliding: bool = False


class Summary(Struct, frozen=True):
    text: str


class Claim(Struct, frozen=True):
    """Says which request has taken on a piece of work that only one may do, such as asking for a brief."""

    request: str


class Visit(Struct, frozen=True):
    """The conversation that last reached a point of a history."""

    conversation: str
    went_on: bool = False


class Splice(Struct, frozen=True):
    """The items of a history, as JSON, that stand for a reply which took inner rounds."""

    items: list[str]
    response: str | None = None
    """Where the provider holds the history: the real id of that reply."""


class Sent(Struct, frozen=True):
    """What the provider saw of one history, and so what the thinking in its reply is bound to."""

    prompt: bytes
    signed_from: int = 0
    binds: bool = False
    """Whether the provider has shown that it checks."""


class Promoted(Struct, frozen=True):
    """Marks a history whose statements have been offered to a scope of long-term memory."""


@dataclass(frozen=True)
class Body:
    """A request's bytes, with the keys and places of the messages in it so that each is stored once."""

    data: bytes
    keys: Sequence[bytes] = ()
    offsets: Sequence[int] = ()
    """Where each message begins, and where one more would."""
    separator: bytes = b""

    def message(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1] - len(self.separator)]

    def ends(self) -> tuple[bytes, bytes]:
        """What stands before the messages, and after them."""
        if not self.keys:
            return self.data, b""
        return self.data[: self.offsets[0]], self.data[self.offsets[-1] - len(self.separator) :]


@dataclass(frozen=True)
class Transaction:
    """Everything that one request leaves behind."""

    caller: str
    record: Record
    rows: Sequence[Row] = ()
    messages: Sequence[Message] = ()
    """One for each row."""
    original: Body | None = None
    rewritten: Body | None = None
    expanded: Body | None = None
    """The original with its inner rounds, if there are any. The rows are then of this."""
    journal: Mapping[bytes, Struct] = field(default_factory=dict)
    policy: tuple[str, bytes] | None = None

    @property
    def journal_key(self) -> bytes | None:
        """Of the terms under which it was folded."""
        return next((key for key, entry in self.journal.items() if isinstance(entry, JournalEntry)), None)

    @property
    def terms(self) -> JournalEntry | None:
        return next((entry for entry in self.journal.values() if isinstance(entry, JournalEntry)), None)


class Archived(Struct):
    handle: str
    role: str
    text: str
    conversation: str
    time: float
