"""What differs between databases. All other SQL is written once, with `?` for its values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Protocol, TypeVar


class Mode(Enum):
    SINGLE = auto()
    """Each statement stands alone."""
    SNAPSHOT = auto()
    """Reads one state of the store, and holds up no writer."""
    APPEND = auto()
    """Adds or completes records, perhaps beside others who do. Nothing is removed meanwhile."""
    EXCLUSIVE = auto()
    """The only writer."""

    @property
    def writes(self) -> bool:
        return self in (Mode.APPEND, Mode.EXCLUSIVE)


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, query: str, values: Sequence[Any] = (), /) -> Cursor: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...

    def begin(self, mode: Mode, *, urgent: bool) -> None:
        """`urgent`: a request is waiting, so a silent database is soon given up on."""

    def is_alive(self) -> bool: ...

    def lock_audit(self) -> bool:
        """Keep others from extending the audit log until the commit. False if they already could not."""

    def version(self) -> int:
        """How many steps of the schema have been taken."""

    def set_version(self, version: int) -> None: ...

    def used_bytes(self) -> int:
        """Falls as soon as rows are deleted."""

    def with_words(self, words: Sequence[str]) -> tuple[str, Sequence[str]]:
        """A query for the `id` and `rank`, best lowest, of the messages with all these words."""

    def merge_words(self, *, begin: bool) -> bool:
        """A step towards clearing the word index of deleted messages. Says whether there may be more."""

    def shrink(self) -> bool:
        """Give back some of the space of deleted rows. Says whether there is more."""

    def empty_log(self) -> bool:
        """Clear the write-ahead log, if nobody is reading it. Says whether that was done."""

    def scrub(self) -> None:
        """Clear away what lingers of deleted rows, as far as the database allows."""


class Backend(Protocol):
    name: str
    """For people to read, so without a password."""
    dialect: str
    types: Mapping[str, str]
    """What the schema's placeholders stand for."""
    errors: tuple[type[Exception], ...]
    upkeep_seconds: float
    """How often the store's size is worth measuring."""

    def connect(self) -> Connection: ...


T = TypeVar("T")


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(count: int) -> str:
    return ",".join("?" * count)
