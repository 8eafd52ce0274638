"""Savings and signs of harm as metrics, and the warning that collections cost more than they save."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from math import inf

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from graticule.core.caches import LRU, SMALL_BYTES, TALLY_BYTES
from graticule.engine import remedies
from graticule.engine.savings import PAID, bill, totals
from graticule.store.records import SIGNS, Record
from graticule.store.sums import Basis, Sums, Tally

log = logging.getLogger("graticule")

_TALLY_WEIGHT = 2000
_NAMED = 20
"""How many conversations have series of their own."""


class Accounts(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._tallies: LRU[str, Tally] = LRU(TALLY_BYTES)
        self._suggested: LRU[str, float] = LRU(SMALL_BYTES)
        self._harmed: dict[str, dict[str, int]] = {}
        self._tokens = Counter(
            "graticule_tokens", "Prompt tokens before and after the rewrite.", ("side",), registry=registry
        )
        # Gauges, because a saving can fall, and a bill is corrected once an upstream turns out to cache.
        self._cost = Gauge(
            "graticule_cost_tokens", "Input cost, in tokens of plain input.", ("side",), registry=registry
        )
        self._dollars = Gauge(
            "graticule_cost_dollars", "Input cost of the priced models.", ("side",), registry=registry
        )
        self._saved = Gauge("graticule_saved_dollars", "Negative for a loss.", registry=registry)
        self._signs = Counter("graticule_harm_signs", "Signs of harm.", ("sign",), registry=registry)
        for sign in SIGNS:
            self._signs.labels(sign)
        self._unbounded = Counter(
            "graticule_unbounded_requests", "By cause, with its remedy.", ("cause",), registry=registry
        )
        registry.register(self)

    def add(self, record: Record) -> None:
        tally = self._tallies.get(record.conversation) or Tally()
        if record.conversation:
            self._tallies.put(record.conversation, tally, _TALLY_WEIGHT)
        earlier = tally.groups()
        tally.add(record)
        groups = tally.groups()
        self._add_costs(earlier, groups)
        if any(record.harm().values()):
            self._add_signs(record, groups)
        if record.action == "collected" and remedies.collects_at_a_loss(groups):
            self._warn(record)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "graticule_conversation_harm_signs",
            f"Signs of harm in the {_NAMED} conversations that showed one last.",
            labels=("conversation", "sign", "remedy"),
        )
        for conversation, signs in list(self._harmed.items()):
            for sign, count in signs.items():
                if count:
                    family.add_metric((conversation, sign, remedies.SIGNS[sign].remedy), count)
        yield family

    def _add_costs(self, earlier: Sequence[Sums], groups: Sequence[Sums]) -> None:
        changes = [now - then for now, then in zip(_figures(groups), _figures(earlier), strict=True)]
        for side, (tokens, cost, dollars) in ("before", changes[:3]), ("after", changes[3:]):
            self._tokens.labels(side).inc(max(0, tokens))
            self._cost.labels(side).inc(cost)
            self._dollars.labels(side).inc(dollars)
            self._saved.inc(dollars if side == "before" else -dollars)

    def _add_signs(self, record: Record, groups: Sequence[Sums]) -> None:
        for sign, count in record.harm().items():
            self._signs.labels(sign).inc(count)
        if record.unbounded:
            self._unbounded.labels(record.unbounded).inc()
        if record.conversation:
            self._harmed.pop(record.conversation, None)
            self._harmed[record.conversation] = totals(groups).signs
        if len(self._harmed) > _NAMED:
            del self._harmed[next(iter(self._harmed))]

    def _warn(self, record: Record) -> None:
        """Once for a model, and again only if the budget that was suggested loses money too."""
        if record.budget >= (self._suggested.get(record.model) or 0):
            self._suggested.put(record.model, remedies.better_budget(record) or inf)
            log.warning("in conversation %s, %s", record.conversation, remedies.budget_warning(record))


def _figures(groups: Sequence[Sums]) -> list[float]:
    """Tokens, their cost and its dollars: without the proxy, and then with it."""
    rows = [[0.0] * 6]
    for group in groups:
        if group.basis in PAID:
            before, after, rate = bill(group)
            tokens = 0 if group.inner else group.before
            rows.append([tokens, before, before * (rate or 0), group.after, after, after * (rate or 0)])
        elif group.basis is Basis.SHADOW:
            rows.append([group.before, 0, 0, group.before, 0, 0])
    return [sum(column) for column in zip(*rows, strict=True)]
