"""`graticule serve`."""

from __future__ import annotations

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graticule.cli import options
from graticule.core.policy import Budget
from graticule.engine.storage import store_for
from graticule.server.client import is_loopback
from graticule.server.telemetry import JsonLines
from graticule.server.withholding import MaskedLines
from graticule.server.workers import supervise
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import PROVIDERS, Flags, Routes
from graticule.store.store import Store

if TYPE_CHECKING:
    from uvicorn import Server

_FLUSH_SECONDS = 10
"""For a worker that has drained to write its last records, before it is killed."""


@click.command()
@options.upstream
@click.option("--host", help="The address to listen on. The default is loopback.")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8787; 0 picks a free one.")
@click.option("--workers", type=click.IntRange(1), help="Processes that share the port. The default is 1.")
@options.budget
@options.policy
@options.config
@options.data_dir
@options.shadow
@click.option("--json-logs", is_flag=True, help="Print the server's log as JSON Lines.")
def serve(
    upstream: str | None,
    host: str | None,
    port: int | None,
    workers: int | None,
    budget: Budget | None,
    policy: str | None,
    config: Path | None,
    data_dir: Path | None,
    shadow: bool,
    json_logs: bool,
) -> None:
    """Run the proxy."""
    flags = Flags(config, upstream, policy, budget, shadow)
    routes = Routes(flags)
    settings = routes.config.server
    host, workers = host or settings.host, workers or settings.workers
    worker = _Worker(flags, data_dir, options.store_url(), json_logs or settings.json_logs)
    with _listen(host, settings.port if port is None else port) as listener, suppress(KeyboardInterrupt):
        # With several workers too, so that a mistake is told once and they find the schema made.
        with worker.prepared(listener) as (server, store):
            click.echo(_banner(routes, store, host, listener.getsockname()[1]))
            if workers == 1:
                server.run([listener])
                return
        limit = settings.drain_delay + settings.drain_timeout + _FLUSH_SECONDS
        supervise(worker, listener, workers, stop_seconds=limit)


@dataclass(frozen=True)
class _Worker:
    """What a process needs in order to serve. It can be sent to a new one."""

    flags: Flags
    data_dir: Path | None
    store_url: str | None
    json_logs: bool

    def __call__(self, listener: socket.socket) -> None:
        with suppress(KeyboardInterrupt), self.prepared(listener) as (server, _):
            server.run([listener])

    @contextmanager
    def prepared(self, listener: socket.socket) -> Iterator[tuple[Server, Store]]:
        # Imported here, so that the other commands start quickly.
        from graticule.server.app import create_app
        from graticule.server.hosting import server_for

        _log_to_stderr(as_json=self.json_logs)
        # Once it has drained, uvicorn raises the signal again. The store has yet to be closed then.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        live = LiveRoutes(self.flags)
        routes = live.current()
        with closing(store_for(routes, self.data_dir, self.store_url, required=False)) as store:
            if store.problem:
                logging.getLogger("graticule").error(
                    "nothing is logged until the store works: %s", store.problem
                )
            app = create_app(live, store, exposed=not is_loopback(listener.getsockname()[0]))
            yield server_for(app, routes.config.server), store


def _listen(host: str, port: int) -> socket.socket:
    from graticule.server.hosting import listen

    try:
        return listen(host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise click.ClickException(f"cannot listen on {host}:{port}: {cause}") from None


def _banner(routes: Routes, store: Store, host: str, port: int) -> str:
    route = routes.route("")
    upstreams = dict.fromkeys(routes.upstream(dialect=name).url or "LiteLLM" for name in PROVIDERS)
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    origin = f"http://{shown}:{port}"
    return (
        f"Graticule is listening. Base URL: {origin}/v1  (for Anthropic's SDKs, without the /v1)\n"
        f"  upstream  {', '.join(upstreams)}  (the model `echo` needs none)\n"
        f"  policy    {route.policy_name}, budget {route.budget}{', in shadow mode' if route.shadow else ''}\n"
        f"  config    {routes.flags.config or 'none'}\n"
        f"  log       {store.backend.name}\n"
        f"  inspector {origin}/graticule/"
    )


def _log_to_stderr(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    lines = JsonLines() if as_json else logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
    handler.setFormatter(MaskedLines(lines))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("graticule").setLevel(logging.INFO)
