"""The routes, and the life cycle of what stands behind them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from graticule import tokens
from graticule.engine.rewriter import Rewriter
from graticule.server.client import Client
from graticule.server.proxy import Proxy
from graticule.server.recorder import Recorder
from graticule.settings.live import LiveRoutes
from graticule.store.sqlite import Store
from graticule.wire.chat import Chat
from graticule.wire.document import Refusal
from graticule.wire.request import Dialect


@dataclass(frozen=True)
class _Endpoint:
    """A bare ASGI app, since relaying needs more control than a response object gives."""

    handle: Callable[[Proxy, Client, Dialect], Awaitable[None]]
    dialect: Dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.handle(scope["state"]["proxy"], Client(scope, receive, send), self.dialect)


def create_app(routes: LiveRoutes, store: Store) -> Starlette:
    chat = Chat(tokens.count)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Proxy]]:
        tokens.count("Loads the vocabulary before the first request.")
        recorder = Recorder(store, routes.current().config.store)
        proxy = Proxy(routes, Rewriter(store), recorder)
        retention = asyncio.create_task(recorder.keep_within_limits())
        try:
            yield {"proxy": proxy}
        finally:
            retention.cancel()
            await proxy.close()
            recorder.close()

    async def health(_: Request) -> Response:
        routes.current()
        return JSONResponse({"status": "ok", "settings": "stale" if routes.problem else "current"})

    async def failed(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            problem = Refusal(
                f"{error.detail}. The base URL ends in /v1.", None, "unknown_url", error.status_code
            )
        else:
            problem = Refusal(
                "Graticule failed on this request; its log has the cause.", None, "internal_error", 500
            )
        return JSONResponse(chat.error(problem), problem.status)

    rewrite = _Endpoint(Proxy.rewrite, chat)
    return Starlette(
        routes=[
            Route("/healthz", health),
            Route("/v1/chat/completions", rewrite, methods=["POST"]),
            Route("/v1/chat/completions/", rewrite, methods=["POST"]),
            Route("/v1/{path:path}", _Endpoint(Proxy.pass_through, chat)),
        ],
        exception_handlers={HTTPException: failed, Exception: failed},
        lifespan=lifespan,
    )
