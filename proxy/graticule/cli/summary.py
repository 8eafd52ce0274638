"""Savings and signs of harm in words, for `stats` and the last line of `run`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from graticule.cli.terminal import dollars, one_line
from graticule.core.marks import counted
from graticule.engine import remedies
from graticule.engine.savings import Savings, Totals, totals
from graticule.store.records import Record
from graticule.store.sums import Tally


def verdict(savings: Savings) -> str:
    """Such as `$0.41 (22%) saved`, or `a loss of $0.10 (5%)`."""
    share = savings.cost_share or 0
    amount = savings.dollars if savings.dollars is not None else share
    if not amount and not share:
        return "nothing saved"
    size = f"{abs(share):.0%}" if abs(share) >= 0.01 else "under 1%"
    if savings.dollars and savings.unpriced:
        size = f"{dollars(abs(amount))} (on the models that have a price)"
    elif savings.dollars:
        size = f"{dollars(abs(amount))} ({size})"
    return f"a loss of {size}" if (amount or share) < 0 else f"{size} saved"


def last_line(records: Sequence[Record]) -> str:
    """Of all the requests that one run served, in the order in which they ended."""
    tallies = defaultdict[str, Tally](Tally)
    for record in records:
        tallies[record.conversation].add(record)
    total = totals([group for tally in tallies.values() for group in tally.groups()])
    sentences = [_bill(total), *_warnings(records, tallies, total), "Details: graticule stats"]
    return one_line(f"graticule: {'. '.join(sentences)}", 2000)


def _bill(total: Totals) -> str:
    counts = [
        counted(total.requests, "request"),
        f"{total.failed:,} failed" if total.failed else "",
        counted(total.inner_rounds, "inner round") if total.inner_rounds else "",
        counted(total.briefs, "brief") if total.briefs else "",
    ]
    parts = [", ".join(filter(None, counts))]
    if savings := total.savings or total.shadow:
        cost = "input cost" if savings.basis == "reported" else "estimated input cost"
        parts += [
            f"{savings.tokens_before:,} → {savings.tokens_after:,} prompt tokens",
            f"{cost}: {verdict(savings)}{'' if total.savings else ' if not in shadow mode'}",
        ]
    return "; ".join(parts)


def _warnings(records: Sequence[Record], tallies: dict[str, Tally], total: Totals) -> Iterator[str]:
    costly = {name for name, tally in tallies.items() if remedies.collects_at_a_loss(tally.groups())}
    if collections := [r for r in records if r.action == "collected" and r.conversation in costly]:
        yield f"Warning: {remedies.budget_warning(collections[-1])}"

    signs = {name: count for name, count in total.signs.items() if count and name != "unbounded_requests"}
    if signs:
        harmed = {r.conversation for r in records if r.signs or r.window_guessed}
        where = f"conversation {min(harmed)}" if len(harmed) == 1 else counted(len(harmed), "conversation")
        advice = "; ".join(dict.fromkeys(remedies.SIGNS[name].remedy for name in signs))
        yield f"Signs of harm in {where}: {remedies.listed(signs)} ({advice})"
    if causes := [record.unbounded.rstrip(".") for record in records if record.unbounded]:
        yield f"{counted(len(causes), 'unbounded request')}: {'; '.join(list(dict.fromkeys(causes))[:3])}"
    upstream = (e for r in records for e in r.events if (e.stage, e.kind) == ("upstream", "warning"))
    if event := next(upstream, None):
        yield f"Warning: {event.reason.rstrip('.')}"
