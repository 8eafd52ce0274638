"""`graticule rewrite`."""

from __future__ import annotations

from pathlib import Path

import click

from graticule.cli import options
from graticule.cli.report import as_data, print_report
from graticule.cli.terminal import say_exactly, say_json
from graticule.core.policy import Budget
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.evaluate.recordings import UnreadableFile, read_bodies
from graticule.settings.routes import Flags, Routes
from graticule.wire.document import Refusal


@click.command()
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True))
@options.budget
@options.policy
@options.config
@click.option("--diff", is_flag=True, help="Print what became of each message instead of the body.")
@click.option("--json", "as_json", is_flag=True, help="Print the record as JSON instead of the body.")
def rewrite(
    file: Path, budget: Budget | None, policy: str | None, config: Path | None, diff: bool, as_json: bool
) -> None:
    """Print the body that would be forwarded. Nothing is sent or stored.

    FILE holds a request body of any of the four APIs, or a list of messages; - is standard input.
    """
    routes, rewriter = Routes(Flags(config, policy=policy, budget=budget)), Rewriter()
    for index, (dialect, body) in enumerate(read_bodies(file)):
        try:
            request = rewriter.dialects[dialect].parse(body)
            result = rewriter(Job(request, routes.route(request.model, dialect)))
        except Refusal as error:
            raise UnreadableFile(file, error.message) from None
        record, rows = result.record, result.transaction.rows
        if as_json:
            say_json(as_data(record, rows))
        elif diff:
            print_report(record, rows, body, result.body)
        else:
            say_exactly((b"\n" if index else b"") + result.body)
            click.echo(
                f"{record.action}: {record.tokens_before:,} → {record.tokens_after:,} tokens", err=True
            )
