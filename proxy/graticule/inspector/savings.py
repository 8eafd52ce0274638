"""What the proxy saved or lost on input, net of prompt caching.

Nobody sent the original, so its bill is always worked out. Where that takes an assumption, it is the
one that favours doing without the proxy.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from graticule.prices import Price, price_of
from graticule.store.queries import Basis, Sums

_PAID = (Basis.ESTIMATED, Basis.CACHED, Basis.UNCACHED)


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
    failed: int
    actions: dict[str, int]
    savings: Savings | None
    shadow: Savings | None
    """What requests in shadow mode would have saved. They saved nothing."""


def totals(groups: Sequence[Sums]) -> Totals:
    own, actions = [group for group in groups if not group.inner], Counter[str]()
    for group in own:
        actions[group.action] += group.requests
    return Totals(
        requests=actions.total(),
        inner_rounds=sum(group.requests for group in groups if group.inner),
        failed=sum(group.failed for group in groups),
        actions=dict(actions),
        savings=_savings([group for group in groups if group.basis in _PAID]),
        shadow=_savings([group for group in groups if group.basis is Basis.SHADOW]),
    )


def _savings(groups: Sequence[Sums]) -> Savings | None:
    if not groups:
        return None
    prices = {group.model: price_of(group.model) for group in groups}
    unpriced = sorted(model for model, price in prices.items() if price.dollars is None)
    bills = [(prices[g.model].dollars or 0, *_bills(g, prices[g.model])) for g in groups]
    # One model without a price leaves plain input tokens as the only unit that all have in common.
    without = sum(before * (1 if unpriced else rate) for rate, before, _ in bills)
    saved = sum((before - after) * (1 if unpriced else rate) for rate, before, after in bills)
    dollars = sum((before - after) * rate for rate, before, after in bills)
    reported = [group.basis in (Basis.CACHED, Basis.UNCACHED) for group in groups]
    return Savings(
        tokens_before=round(sum(group.before for group in groups if not group.inner)),
        tokens_after=round(sum(group.after for group in groups)),
        cost_share=round(saved / without, 4) if without else None,
        dollars=round(dollars, 6) if len(unpriced) < len(prices) else None,
        unpriced=unpriced,
        basis="reported" if all(reported) else "mixed" if any(reported) else "estimated",
        caching=any(group.basis is not Basis.UNCACHED for group in groups),
    )


def _bills(group: Sums, price: Price) -> tuple[float, float]:
    """Without the proxy and with it, in tokens of plain input."""
    guessed = group.basis in (Basis.ESTIMATED, Basis.SHADOW)
    written = group.after - group.after_cached if guessed else group.after_written
    after = price.weigh(group.after, group.after_cached, written)
    if group.inner:
        return 0, after
    if group.action == "untouched":
        return after, after
    if group.basis is Basis.UNCACHED:
        return group.before, after
    fresh = group.before - group.before_cached
    return price.weigh(group.before, group.before_cached, fresh if written else 0), after
