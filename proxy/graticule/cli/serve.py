"""`graticule serve`."""

from __future__ import annotations

import logging
import os
from contextlib import closing, suppress
from pathlib import Path

import click

from graticule.cli import options
from graticule.core.policy import Budget
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import PROVIDERS, Flags
from graticule.store.sqlite import Store


@click.command()
@options.upstream
@click.option("--host", help="The address to listen on. The default is loopback.")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8787; 0 picks a free one.")
@options.budget
@options.policy
@options.config
@options.data_dir
@options.shadow
def serve(
    upstream: str | None,
    host: str | None,
    port: int | None,
    budget: Budget | None,
    policy: str | None,
    config: Path | None,
    data_dir: Path | None,
    shadow: bool,
) -> None:
    """Run the proxy."""
    # Imported here, so that the other commands start quickly.
    from graticule.server.hosting import listen, server_for

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("graticule").setLevel(logging.INFO)
    live = LiveRoutes(Flags(config, upstream, policy, budget, shadow))
    routes = live.current()
    server, route = routes.config.server, routes.route("")
    host, port = host or server.host, server.port if port is None else port
    try:
        listener = listen(host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise click.ClickException(f"cannot listen on {host}:{port}: {cause}") from None
    upstreams = dict.fromkeys(routes.upstream(dialect=name).url or "LiteLLM" for name in PROVIDERS)
    with (
        listener,
        closing(Store(data_dir or routes.data_dir)) as store,
        suppress(KeyboardInterrupt),
    ):
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        origin = f"http://{shown}:{listener.getsockname()[1]}"
        click.echo(
            f"Graticule is listening. Base URL: {origin}/v1  (for Anthropic's SDKs, without the /v1)\n"
            f"  upstream  {', '.join(upstreams)}  (the model `echo` needs none)\n"
            f"  policy    {route.policy_name}, budget {route.budget}{', in shadow mode' * route.shadow}\n"
            f"  config    {config or 'none'}\n"
            f"  log       {store.path}"
        )
        server_for(live, store).run([listener])
