"""`graticule mcp`."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

import click

from graticule.cli import options
from graticule.engine.memory.service import checked_name
from graticule.settings.routes import Flags, Routes
from graticule.store import queries
from graticule.store.records import caller_id


@click.command()
@options.key
@options.tenant
@click.option("--caller-of", metavar="ID", help="Whose data: whoever sent this request or conversation.")
@click.option("--scope", metavar="NAME", default="default", show_default=True, help="Of long-term memory.")
@options.config
@options.data_dir
def mcp(
    key: str | None,
    tenant: str | None,
    caller_of: str | None,
    scope: str,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Serve one caller's archive and long-term memory over MCP, on standard input and output.

    The caller need not be named if the log has only one.
    """
    if not find_spec("mcp"):
        raise click.ClickException("this needs the MCP SDK, which the `mcp` extra installs")
    from graticule.cli.mcp_tools import Tools, server_of

    # An agent starts its servers before it sends its first request.
    store = options.open_store(config, data_dir, create=True)
    caller = None if key is None and tenant is None else caller_id(key, tenant)
    if caller_of is not None:
        caller = queries.caller_of(store, options.latest(store, caller_of).id)
    tools = Tools(store, caller, checked_name(scope, "scope"), Routes(Flags(config)).config.memory.cycle_days)
    server_of(tools).run("stdio")
