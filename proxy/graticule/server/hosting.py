"""Listening, and running the application under uvicorn."""

from __future__ import annotations

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp

from graticule.server.client import OUT_OF_TIME
from graticule.settings.schema import ServerSettings

_LAST_WORDS_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Draining(uvicorn.Server):
    """Says that it is unready before it stops listening, so that a balancer has time to look elsewhere."""

    def __init__(self, config: uvicorn.Config, settings: ServerSettings) -> None:
        super().__init__(config)
        self._settings = settings

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if isinstance(self.config.app, Starlette):
            self.config.app.state.is_draining = True
        await asyncio.sleep(self._settings.drain_delay)
        limit = asyncio.get_running_loop().call_later(self._settings.drain_timeout, self._cut_short)
        await super().shutdown(sockets)
        limit.cancel()

    def _cut_short(self) -> None:
        """Ahead of uvicorn, which would not wait for them to tell their clients and complete their records."""
        for task in self.server_state.tasks:
            task.cancel(OUT_OF_TIME)


def server_for(app: ASGIApp, settings: ServerSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        # Its only warnings are of upgrades and malformed HTTP, which the client is told of.
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.drain_timeout + _LAST_WORDS_SECONDS,
    )
    return _Draining(config, settings)


@contextmanager
def in_background(app: ASGIApp) -> Iterator[str]:
    """Serves on a free loopback port from another thread, and gives the origin."""
    server = server_for(app, ServerSettings(drain_timeout=10))
    with listen("127.0.0.1", 0) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="graticule-server")
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()
