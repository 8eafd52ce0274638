"""`graticule show`."""

from __future__ import annotations

import click

from graticule.cli import options
from graticule.cli.report import as_data, print_report
from graticule.cli.terminal import say_exactly, say_json
from graticule.store.store import Store


@click.command()
@click.argument("request_id", metavar="ID")
@click.option("--body", "--forwarded", "body", is_flag=True, help="Print the exact body that was forwarded.")
@click.option("--original", is_flag=True, help="Print the exact body that the client sent.")
@options.as_json
@options.with_store
def show(store: Store, request_id: str, body: bool, original: bool, as_json: bool) -> None:
    """Show what became of one request, and why.

    ID is a request's id, the start of one, a conversation's id, or `last`.
    """
    record = options.latest(store, request_id)
    if as_json and not (body or original):
        say_json(as_data(record, store.rows(record.id)))
        return
    sent, rewritten = store.bodies(record.id, expanded=not original)
    if not (body or original):
        print_report(record, store.rows(record.id), sent, rewritten)
    elif record.action == "refused" and not original:
        raise click.ClickException(f"request {record.id} was refused, so nothing was forwarded")
    elif sent is None or rewritten is None:
        raise click.ClickException(f"the body of request {record.id} was not kept")
    else:
        say_exactly(sent if original or record.shadow else rewritten)
