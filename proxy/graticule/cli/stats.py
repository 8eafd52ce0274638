"""`graticule stats`."""

from __future__ import annotations

from collections import Counter, defaultdict
from statistics import median
from typing import Any

import click

from graticule.cli import options
from graticule.cli.summary import verdict
from graticule.cli.terminal import one_line, say, say_json, table
from graticule.core.marks import counted
from graticule.engine import remedies
from graticule.engine.savings import Totals, totals
from graticule.store import queries
from graticule.store.store import Store
from graticule.store.sums import Sums

_LISTED = 20


@click.command()
@options.as_json
@options.with_store
def stats(store: Store, as_json: bool) -> None:
    """Total up the log: money saved or lost, and signs of harm in each conversation."""
    groups = queries.sums(store, queries.Filter(), by_conversation=True)
    by_conversation = defaultdict[str, list[Sums]](list)
    for group in groups:
        by_conversation[group.conversation].append(group)
    conversations = [_conversation(store, name, own) for name, own in by_conversation.items() if name]
    conversations.sort(
        key=lambda row: (row["warning"] is None, -sum(row["signs"].values()), -row["requests"])
    )

    total, (details, unbounded) = totals(groups), _details(store)
    counts = {**_counts(total, len(conversations)), **details}
    if as_json:
        bills = {"savings": total.savings, "shadow": total.shadow}
        harm = {"signs": total.signs, "harm": remedies.described(total.signs), "unbounded_causes": unbounded}
        say_json({**counts, **bills, **harm, "by_conversation": conversations})
        return
    say(table([(name.replace("_", " "), f"{value:,}") for name, value in counts.items()], right=(1,)))
    _print_bills(total)
    _print_conversations(conversations)
    _print_harm(total, unbounded)


def _counts(total: Totals, conversations: int) -> dict[str, float]:
    live = (total.savings.tokens_before, total.savings.tokens_after) if total.savings else (0, 0)
    # In shadow mode the original is what was forwarded.
    shadowed = total.shadow.tokens_before if total.shadow else 0
    counts: dict[str, float] = {
        "requests": total.requests,
        "conversations": conversations,
        **total.actions,
        "errors": total.failed,
        "tokens_before": live[0] + shadowed,
        "tokens_after": live[1] + shadowed,
    }
    counts |= {name: n for name, n in (("inner_rounds", total.inner_rounds), ("briefs", total.briefs)) if n}
    if total.shadow:
        counts |= {"shadow_tokens_before": shadowed, "shadow_tokens_after": total.shadow.tokens_after}
    return counts


def _details(store: Store) -> tuple[dict[str, float], dict[str, int]]:
    """What takes reading each record: further figures, and how often each cause left a request unbounded."""
    usage, timings, unbounded = dict.fromkeys(("prompt", "cached", "completion"), 0), [], Counter[str]()
    for figures in queries.figures(store):
        for name in usage:
            usage[name] += (figures.usage or {}).get(name, 0)
        if not figures.parent and "total" in figures.timings_ms:
            timings.append(figures.timings_ms["total"])
        if figures.unbounded:
            unbounded[figures.unbounded] += 1
    details = {
        **{f"upstream_{name}_tokens": count for name, count in usage.items()},
        "rewrite_ms_median": round(median(timings or [0]), 1),
        "rewrite_ms_max": round(max(timings, default=0), 1),
        "store_bytes": store.size(),
    }
    return details, dict(unbounded.most_common(_LISTED))


def _conversation(store: Store, name: str, groups: list[Sums]) -> dict[str, Any]:
    total = totals(groups)
    return {
        "id": name,
        "requests": total.requests,
        "collections": total.actions.get("collected", 0),
        "savings": total.savings,
        "signs": total.signs,
        **remedies.advice(store, name, groups, total.signs),
    }


def _print_bills(total: Totals) -> None:
    for label, savings in ("Input cost", total.savings), ("Input cost if not in shadow mode", total.shadow):
        if savings:
            notes = [
                "net of caching" if savings.caching else "no caching was reported",
                "from reported usage" if savings.basis == "reported" else "an estimate",
                *([f"no price for {one_line(', '.join(savings.unpriced), 80)}"] if savings.unpriced else []),
            ]
            say(f"\n{label}: {verdict(savings)}; {', '.join(notes)}.")


def _print_conversations(conversations: list[dict[str, Any]]) -> None:
    rows = [
        (row["id"], f"{row['requests']:,}", f"{row['collections']:,}",
         verdict(row["savings"]) if row["savings"] else "-", remedies.listed(row["signs"]) or "none")
        for row in conversations[:_LISTED]
    ]  # fmt: skip
    if rows:
        heading = ("conversation", "requests", "collections", "input cost", "signs of harm")
        say("\n" + table([heading, *rows], right=(1, 2)))
    if len(conversations) > _LISTED:
        say(f"… and {len(conversations) - _LISTED:,} more, which --json lists.")
    if costly := [row for row in conversations if row["warning"]]:
        others = f" and {counted(len(costly) - 1, 'other')}" if len(costly) > 1 else ""
        say(f"\nWarning: in conversation {costly[0]['id']}{others}, {costly[0]['warning']}.", "yellow")


def _print_harm(total: Totals, unbounded: dict[str, int]) -> None:
    if any(total.signs.values()):
        say()
    for name, count in total.signs.items():
        if count and name != "unbounded_requests":
            say(f"{remedies.SIGNS[name].explained(count)}.")
    for cause, count in unbounded.items():
        say(f"{counted(count, 'unbounded request')}: {one_line(cause, 500)}")
