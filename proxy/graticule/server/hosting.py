"""Listening, and running the application under uvicorn."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: ASGIApp) -> uvicorn.Server:
    settings = uvicorn.Config(
        app,
        log_config=None,
        # Its only warnings are of upgrades and malformed HTTP, which the client is told of.
        log_level="error",
        access_log=False,
        server_header=False,
        date_header=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(settings)


@contextmanager
def in_background(app: ASGIApp) -> Iterator[str]:
    """Serves on a free loopback port from another thread, and gives the origin."""
    server = server_for(app)
    with listen("127.0.0.1", 0) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="graticule-server")
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()
