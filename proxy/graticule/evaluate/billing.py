"""What one recorded request cost, and what another prompt would have cost in its place.

Prices and their arithmetic are those of the proxy's own savings. Amounts are in tokens of plain input.
"""

from __future__ import annotations

from graticule.evaluate.logs.transcript import Usage
from graticule.evaluate.sessions import SHRUNK, Session, Step
from graticule.prices import HOUR, UNKNOWN, cache_lifetime, price_of


class Billing:
    """The price and the state of the provider's cache at one step. Sizes are in the model's tokens."""

    def __init__(self, session: Session, step: Step, last: Step | None, fixed: int) -> None:
        """`last` is the request that was made just before, on whichever branch."""
        self._session, self._step, self.fixed = session, step, fixed
        call, earlier = step.call, step.previous.call if step.previous else None
        price = price_of(call.model.removesuffix("-1m")) if session.priced else UNKNOWN
        self.price = price.hourly() if call.cache_seconds >= HOUR else price

        idle = call.time - last.call.time if last and last.call.time and call.time else 0
        is_fresh = idle <= cache_lifetime(call.model, call.cache_seconds)
        self._warm = session.caches and earlier is not None and earlier.model == call.model and is_fresh
        self._missed: int | None = None
        """If the usage shows it, how much of the request before was not read from the cache."""
        self.shrank = False
        if call.usage and earlier and earlier.usage and not step.compaction:
            self.shrank = call.usage.prompt < SHRUNK * earlier.usage.prompt
            self._missed = None if self.shrank else earlier.usage.prompt - call.usage.cached

    def usage(self, tokens: int, extended: int) -> Usage:
        """For a prompt that extends one of this size, or none if that is 0.

        It misses the cache by as many tokens as the recorded one did, although it is shorter.
        """
        reported = self._step.call.usage
        lasting = min(self.fixed, self._session.lasting_tokens or self.fixed)
        cached = min(lasting, reported.cached) if reported else lasting * self._warm
        if extended:
            cached = max(cached, extended * self._warm if self._missed is None else extended - self._missed)
        cached = min(cached, tokens) if self._session.caches else 0
        return Usage(tokens, cached, self._written(tokens - cached))

    def cost(self, usage: Usage) -> float:
        return self.price.weigh(usage.prompt, usage.cached, usage.written)

    def fixed_cost(self, usage: Usage) -> float:
        """The part of that cost which is for the system prompt and tools."""
        fixed = min(self.fixed, usage.prompt)
        cached = min(fixed, usage.cached)
        return self.price.weigh(fixed, cached, min(fixed - cached, usage.written))

    def compaction_cost(self, before: int) -> float:
        """Of the call in which the agent had a prompt of this size summarised, with its output."""
        if (compaction := self._step.compaction) is None:
            return 0
        usage = compaction.usage
        if not usage or not usage.prompt:
            usage = Usage(before, before * self._session.caches, 0, compaction.summary_tokens)
        return self.cost(usage) + self.price.output * usage.output

    def _written(self, fresh: int) -> int:
        return fresh if self._session.caches and self._session.pays_for_writes else 0
