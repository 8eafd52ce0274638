"""How much work the server takes on at once. Past that, a quick 503 is kinder than a slow answer to all."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graticule.wire.document import Refusal

OVERLOADED = "overloaded"


class Capacity:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0

    @contextmanager
    def admitted(self, max_requests: int, max_bytes: float) -> Iterator[Callable[[int], None]]:
        """Gives a function by which the request claims room for its body. One body alone always has room."""
        own = 0

        def claim(size: int) -> None:
            nonlocal own
            if self._bytes > own and self._bytes + size > max_bytes:
                raise _overloaded()
            own, self._bytes = own + size, self._bytes + size

        if self._requests >= max_requests:
            raise _overloaded()
        self._requests += 1
        try:
            yield claim
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - own


def _overloaded() -> Refusal:
    return Refusal("The proxy is at its limit of work in progress. Try again shortly.", None, OVERLOADED, 503)
