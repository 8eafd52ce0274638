"""`graticule serve`."""

from __future__ import annotations

import logging
import os
from contextlib import closing, suppress
from pathlib import Path

import click

from graticule.cli import options
from graticule.core.policy import Budget
from graticule.engine.storage import store_for
from graticule.server.client import is_loopback
from graticule.server.telemetry import JsonLines
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import PROVIDERS, Flags


@click.command()
@options.upstream
@click.option("--host", help="The address to listen on. The default is loopback.")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8787; 0 picks a free one.")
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
    budget: Budget | None,
    policy: str | None,
    config: Path | None,
    data_dir: Path | None,
    shadow: bool,
    json_logs: bool,
) -> None:
    """Run the proxy."""
    # Imported here, so that the other commands start quickly.
    from graticule.server.app import create_app
    from graticule.server.hosting import listen, server_for

    live = LiveRoutes(Flags(config, upstream, policy, budget, shadow))
    routes = live.current()
    server, route = routes.config.server, routes.route("")
    _log_to_stderr(as_json=json_logs or server.json_logs)
    host, port = host or server.host, server.port if port is None else port
    try:
        listener = listen(host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise click.ClickException(f"cannot listen on {host}:{port}: {cause}") from None
    upstreams = dict.fromkeys(routes.upstream(dialect=name).url or "LiteLLM" for name in PROVIDERS)
    with (
        listener,
        closing(store_for(routes, data_dir)) as store,
        suppress(KeyboardInterrupt),
    ):
        app = create_app(live, store, exposed=not is_loopback(listener.getsockname()[0]))
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        origin = f"http://{shown}:{listener.getsockname()[1]}"
        click.echo(
            f"Graticule is listening. Base URL: {origin}/v1  (for Anthropic's SDKs, without the /v1)\n"
            f"  upstream  {', '.join(upstreams)}  (the model `echo` needs none)\n"
            f"  policy    {route.policy_name}, budget {route.budget}{', in shadow mode' * route.shadow}\n"
            f"  config    {config or 'none'}\n"
            f"  log       {store.backend.name}\n"
            f"  inspector {origin}/graticule/"
        )
        server_for(app).run([listener])


def _log_to_stderr(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines() if as_json else logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("graticule").setLevel(logging.INFO)
