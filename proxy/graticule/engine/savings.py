"""What the proxy saved or lost on input, net of prompt caching and its expiry, inner rounds and briefs.

`run`, `stats`, the metrics and the inspector all take their figures from here.

Nobody sent the original, so its bill is always worked out. Where that takes an assumption, it is the
one that favours doing without the proxy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from graticule.prices import price_of
from graticule.store.records import REWRITTEN, SIGNS
from graticule.store.sums import Basis, Sums

PAID = (Basis.ESTIMATED, Basis.CACHED, Basis.UNCACHED)


class Bill(NamedTuple):
    """Without the proxy and with it, in tokens of plain input."""

    before: float
    after: float
    rate: float | None
    """Dollars for one of those."""


class Savings(Struct, frozen=True):
    """Each saving is negative when it is a loss."""

    tokens_before: int
    tokens_after: int
    cost_share: float | None
    """Of the bill without the proxy."""
    dollars: float | None
    """On the models that have a price."""
    unpriced: list[str]
    basis: Literal["reported", "mixed", "estimated"]
    caching: bool
    """Whether any of it was priced as cached."""


class Totals(Struct, frozen=True):
    requests: int
    inner_rounds: int
    briefs: int
    failed: int
    actions: dict[str, int]
    savings: Savings | None
    shadow: Savings | None
    """What requests in shadow mode would have saved. They saved nothing."""
    signs: dict[str, int]
    """Of harm."""


def totals(groups: Sequence[Sums]) -> Totals:
    own, actions = [group for group in groups if not group.inner], Counter[str]()
    for group in own:
        actions[group.action] += group.requests
    return Totals(
        requests=actions.total(),
        inner_rounds=sum(group.requests for group in groups if group.inner and group.action != "brief"),
        briefs=sum(group.requests for group in groups if group.action == "brief"),
        failed=sum(group.failed for group in groups),
        actions=dict(actions),
        savings=_savings([group for group in groups if group.basis in PAID]),
        shadow=_savings([group for group in groups if group.basis is Basis.SHADOW]),
        signs={name: sum(group.signs[index] for group in groups) for index, name in enumerate(SIGNS)},
    )


def _savings(groups: Sequence[Sums]) -> Savings | None:
    # A request that was only passed through has no size, and says nothing about the basis or the prices.
    if not (groups := [group for group in groups if group.before or group.after]):
        return None
    bills = [bill(group) for group in groups]
    priced = [(own.before * own.rate, own.after * own.rate) for own in bills if own.rate]
    # One model without a price leaves plain input tokens as the only unit that all have in common.
    amounts = priced if len(priced) == len(bills) else [(own.before, own.after) for own in bills]
    without, saved = sum(before for before, _ in amounts), sum(before - after for before, after in amounts)
    reported = [group.basis in (Basis.CACHED, Basis.UNCACHED) for group in groups]
    return Savings(
        tokens_before=round(sum(group.before for group in groups if not group.inner)),
        tokens_after=round(sum(group.after for group in groups)),
        cost_share=round(saved / without, 4) if without else None,
        dollars=round(sum(before - after for before, after in priced), 6) if priced else None,
        unpriced=sorted({group.model for group, own in zip(groups, bills, strict=True) if not own.rate}),
        basis="reported" if all(reported) else "mixed" if any(reported) else "estimated",
        caching=any(group.basis is not Basis.UNCACHED for group in groups),
    )


def bill(group: Sums) -> Bill:
    price = price_of(group.model).hourly() if group.hourly else price_of(group.model)
    prompt = price.weigh(group.after, group.after_cached, group.after_written)
    after = prompt + price.output * group.output
    if group.inner:
        return Bill(0, after, price.dollars)
    if group.action not in REWRITTEN:
        return Bill(prompt, after, price.dollars)
    if group.basis is Basis.UNCACHED:
        return Bill(group.before, after, price.dollars)
    return Bill(price.weigh(group.before, group.before_cached, group.before_written), after, price.dollars)
