"""`graticule show`."""

from __future__ import annotations

import click

from graticule.cli import options
from graticule.cli.report import as_data, print_report
from graticule.cli.terminal import one_line, say_exactly, say_json
from graticule.store.sqlite import Store


@click.command()
@click.argument("request_id", metavar="ID")
@click.option("--body", "--forwarded", "body", is_flag=True, help="Print the exact body that was forwarded.")
@click.option("--original", is_flag=True, help="Print the exact body that the client sent.")
@options.as_json
@options.with_store
def show(store: Store, request_id: str, body: bool, original: bool, as_json: bool) -> None:
    """Show what became of one request, and why.

    ID is a request's id, the start of one, or `last`.
    """
    found = (
        [record for _, record in store.records(last=1)] if request_id == "last" else store.find(request_id)
    )
    if len(found) != 1:
        ids = ", ".join(record.id for record in found)
        problem = f"several requests: {ids}" if found else "no request; `graticule logs` lists them"
        raise click.ClickException(f"`{one_line(request_id, 40)}` matches {problem}")
    record = found[0]
    if as_json and not (body or original):
        say_json(as_data(record, store.rows(record.id)))
        return
    sent, rewritten = store.bodies(record.id, expanded=not original)
    if not (body or original):
        print_report(record, store.rows(record.id), sent, rewritten)
    elif sent is None or rewritten is None:
        raise click.ClickException(f"request {record.id} was refused, and its body was not kept")
    else:
        say_exactly(sent if original or record.shadow else rewritten)
