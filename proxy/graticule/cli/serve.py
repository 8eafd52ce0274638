"""`graticule serve`."""

from __future__ import annotations

import logging
import os
import socket
from contextlib import closing, suppress
from pathlib import Path

import click

from graticule.cli import options
from graticule.core.policy import Budget
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags
from graticule.store.sqlite import Store


@click.command()
@click.option("--upstream", metavar="URL", help="A base URL as an SDK takes it. The default is OpenAI's.")
@click.option("--host", help="The address to listen on. The default is loopback.")
@click.option("--port", type=click.IntRange(0, 65535), help="The default is 8787; 0 picks a free one.")
@options.budget
@options.policy
@options.config
@options.data_dir
@click.option("--shadow", is_flag=True, help="Log each rewrite, but forward the original.")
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
    import uvicorn

    from graticule.server.app import create_app

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("graticule").setLevel(logging.INFO)
    live = LiveRoutes(Flags(config, upstream, policy, budget, shadow))
    routes = live.current()
    server, route = routes.config.server, routes.route("")
    host = host or server.host
    with (
        _listen(host, server.port if port is None else port) as listener,
        closing(Store(data_dir or routes.data_dir)) as store,
        suppress(KeyboardInterrupt),
    ):
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        click.echo(
            f"Graticule is listening. Base URL: http://{shown}:{listener.getsockname()[1]}/v1\n"
            f"  upstream  {routes.upstream().url}  (the model `echo` needs none)\n"
            f"  policy    {route.policy_name}, budget {route.budget}{', in shadow mode' * route.shadow}\n"
            f"  config    {config or 'none'}\n"
            f"  log       {store.path}"
        )
        settings = uvicorn.Config(
            create_app(live, store),
            log_config=None,
            access_log=False,
            server_header=False,
            date_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        uvicorn.Server(settings).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise click.ClickException(f"cannot listen on {host}:{port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
