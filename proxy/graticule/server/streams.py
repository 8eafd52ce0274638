"""An upstream's stream, in whole events."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator

from graticule.server.upstream import Reply
from graticule.wire.document import Refusal
from graticule.wire.sse import Framer


def broken(what: str) -> Refusal:
    return Refusal(f"The upstream's stream {what}.", None, "upstream_error", 502)


async def whole_events(reply: Reply, patience: float | None) -> AsyncIterator[bytes]:
    """Each item is one or more events, but for the last, which may lack its blank line."""
    framer, since = Framer(), None
    async for chunk in reply.chunks:
        if whole := framer.feed(chunk):
            since = None
            yield whole
        elif since is None:
            since = time.monotonic()
        elif patience and time.monotonic() - since > patience:
            raise Refusal("The upstream did not finish an event in time.", None, "upstream_timeout", 504)
    if rest := framer.rest():
        yield rest
