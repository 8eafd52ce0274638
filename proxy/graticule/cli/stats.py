"""`graticule stats`."""

from __future__ import annotations

from collections import Counter
from statistics import median

import click

from graticule.cli import options
from graticule.cli.terminal import say, say_json, table
from graticule.store.store import Store


@click.command()
@options.as_json
@options.with_store
def stats(store: Store, as_json: bool) -> None:
    """Total up the log."""
    calls = [record for _, record in store.records()]
    records, rounds = [call for call in calls if not call.parent], [call for call in calls if call.parent]
    live = [record for record in records if not record.shadow]
    timings = sorted(record.timings_ms["total"] for record in records if "total" in record.timings_ms) or [0]
    usage = sum((Counter(call.usage) for call in calls), Counter())
    totals: dict[str, float] = {
        "requests": len(records),
        "conversations": len({record.conversation for record in records} - {""}),
        **Counter(record.action for record in records),
        "errors": sum((record.status or 0) >= 400 for record in records),
        "tokens_before": sum(record.tokens_before for record in records),
        "tokens_after": sum(
            record.tokens_before if record.shadow else record.tokens_after for record in calls
        ),
        **({"inner_rounds": len(rounds)} if rounds else {}),
        **{f"upstream_{name}_tokens": usage[name] for name in ("prompt", "cached", "completion")},
        "rewrite_ms_median": round(median(timings), 1),
        "rewrite_ms_max": round(timings[-1], 1),
        "store_bytes": store.size(),
    }
    if len(live) < len(records):
        totals["shadow_tokens_before"] = sum(record.tokens_before for record in records if record.shadow)
        totals["shadow_tokens_after"] = sum(record.tokens_after for record in records if record.shadow)
    if as_json:
        say_json(totals)
    else:
        say(table([(name.replace("_", " "), f"{value:,}") for name, value in totals.items()], right=(1,)))
