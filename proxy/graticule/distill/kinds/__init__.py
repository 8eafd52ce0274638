"""One module for each kind of content. To add a kind, write its module and list it here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from graticule.distill.kinds import (
    diff,
    html,
    json,
    listing,
    log,
    prose,
    search,
    source,
    table,
    tests,
    traceback,
)
from graticule.distill.page import Page, Span


class KindReader(Protocol):
    def matches(self, page: Page) -> bool: ...

    def spans(self, page: Page) -> Iterable[Span]: ...


KINDS: dict[str, KindReader] = {
    "json": json,
    "diff": diff,
    "html": html,
    "tests": tests,
    "search": search,
    "traceback": traceback,
    "log": log,
    "source": source,
    "table": table,
    "listing": listing,
    "prose": prose,
}
"""In the order in which they are tried. Anything else is read as a log."""
