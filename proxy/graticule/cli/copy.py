"""`graticule copy`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

import click

from graticule.cli import options
from graticule.cli.terminal import say
from graticule.settings.routes import Flags, Routes
from graticule.store.store import Store
from graticule.store.transfer import copy_store


@click.command()
@options.config
@options.data_dir
def copy(config: Path | None, data_dir: Path | None) -> None:
    """Copy the SQLite store in the data folder, whole, into the empty PostgreSQL database that --store names."""
    routes = Routes(Flags(config))
    folder, url = data_dir or routes.data_dir, options.store_url() or routes.config.store.url
    if not url:
        raise click.UsageError("name the database to copy into, with --store, GRATICULE_STORE or `store.url`")
    with (
        closing(Store(folder, create=False)) as source,
        closing(Store(folder, url, audit_key=routes.audit_key)) as target,
    ):
        counts = copy_store(source, target)
    say(
        f"Copied {counts['requests']:,} requests, {counts['messages']:,} messages and "
        f"{counts['memories']:,} memories into {target.backend.name}."
    )
    if counts["checkpoint"]:
        say(f"Its audit log goes on under the same key, so every replica needs {target.audit_key}.")
