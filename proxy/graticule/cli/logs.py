"""`graticule logs`."""

from __future__ import annotations

import time
from contextlib import suppress

import click

from graticule.cli import options
from graticule.cli.terminal import one_line, say, say_json, when
from graticule.core.marks import counted
from graticule.engine.remedies import listed
from graticule.store.records import Record
from graticule.store.store import Store

_COLUMNS = "{:19}  {:12}  {:12}  {:20}  {:9}  {:>9}  {:>9}  {:>6}  {}"
_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 900


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Keep printing requests as they finish.")
@click.option(
    "--limit", "-n", type=click.IntRange(0), default=50, show_default=True, help="How many; 0 is all."
)
@click.option("--conversation", default="", metavar="ID", help="Only this conversation.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.with_store
def logs(store: Store, follow: bool, limit: int, conversation: str, as_json: bool) -> None:
    """List the latest requests."""
    if not as_json:
        say(
            _COLUMNS.format(
                "time", "id", "conversation", "model", "action", "before", "after", "status", ""
            ).rstrip()
        )
    pending, last = store.records(last=limit or -1, conversation=conversation), 0
    with suppress(KeyboardInterrupt):
        while True:
            waiting = []
            for seq, record in pending:
                last = max(last, seq)
                if follow and record.status is None and time.time() - record.time < _PATIENCE_SECONDS:
                    waiting.append(record.id)
                else:
                    say_json(record) if as_json else say(_line(record))
            if not follow:
                return
            time.sleep(_POLL_SECONDS)
            pending = [(0, record) for request_id in waiting for record in store.find(request_id)]
            pending += store.records(after=last, conversation=conversation)


def _line(record: Record) -> str:
    warnings = sum(event.kind == "warning" for event in record.events) if record.action != "appended" else 0
    notes = [
        "shadow" if record.shadow else "",
        record.parent and f"{'brief for' if record.action == 'brief' else 'inner round of'} {record.parent}",
        record.unbounded and f"unbounded: {record.unbounded}",
        listed(record.harm() | {"dropped": 0, "unbounded_requests": 0}),
        ", ".join(
            dict.fromkeys(
                e.kind
                for e in record.events
                if e.stage in ("rounds", "upstream", "tools") and e.kind not in ("round", "note")
            )
        ),
        counted(warnings, "warning") if warnings else "",
        record.error,
    ]
    return _COLUMNS.format(
        when(record.time), record.id, record.conversation, one_line(record.model, 20), record.action,
        f"{record.tokens_before:,}", f"{record.tokens_after:,}", record.status or "-",
        one_line("; ".join(filter(None, notes)), 400 if record.unbounded else 80),
    ).rstrip()  # fmt: skip
