"""The routes, and the life cycle of what stands behind them."""

from __future__ import annotations

from collections.abc import AsyncIterator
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
from graticule.server import litellm_route
from graticule.server.client import Client
from graticule.server.network import Network
from graticule.server.proxy import ENDPOINTS, Proxy
from graticule.server.recorder import Recorder, Watcher
from graticule.settings.live import LiveRoutes
from graticule.store.sqlite import Store
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal


@dataclass(frozen=True)
class _Api:
    """A bare ASGI app, since relaying needs more control than a response object gives."""

    dialects: dict[str, Dialect]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        found = (
            ENDPOINTS.get(scope["path"].removeprefix("/v1").rstrip("/")) if client.method == "POST" else None
        )
        handle, name = found or (
            Proxy.pass_through,
            "messages" if client.header("anthropic-version") else "chat",
        )
        if (client.header("upgrade") or "").lower() == "websocket":
            problem = Refusal(
                "This proxy speaks HTTP only; send the request as a POST.", None, "no_websocket", 426
            )
            await client.answer_json(problem.status, [], self.dialects[name].replies.error(problem))
        else:
            await handle(scope["state"]["proxy"], client, self.dialects[name])


def create_app(routes: LiveRoutes, store: Store, watcher: Watcher | None = None) -> Starlette:
    rewriter = Rewriter(store)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Proxy]]:
        tokens.count("Loads the vocabulary before the first request.")
        if routes.current().uses_litellm:
            litellm_route.load()
        recorder, network = Recorder(store, routes.current().config.store, watcher), Network()
        proxy = Proxy(routes, rewriter, recorder, network)
        recorder.keep_within_limits()
        try:
            yield {"proxy": proxy}
        finally:
            await network.close()
            proxy.close()
            recorder.close()

    async def health(_: Request) -> Response:
        routes.current()
        return JSONResponse({"status": "ok", "settings": "stale" if routes.problem else "current"})

    async def failed(request: Request, error: Exception) -> Response:
        anthropic = "anthropic-version" in request.headers
        if isinstance(error, HTTPException):
            hint = (
                "Anthropic's SDKs take the base URL without /v1" if anthropic else "The base URL ends in /v1"
            )
            problem = Refusal(f"{error.detail}. {hint}.", None, "unknown_url", error.status_code)
        else:
            problem = Refusal(
                "Graticule failed on this request; its log has the cause.", None, "internal_error", 500
            )
        return JSONResponse(
            rewriter.dialects["messages" if anthropic else "chat"].replies.error(problem), problem.status
        )

    async def doubled(_: Request) -> Response:
        """Passing this on would forward a history unbounded, and only to a 404."""
        raise HTTPException(404)

    return Starlette(
        routes=[
            Route("/healthz", health),
            Route("/v1/v1/messages", doubled, methods=["POST"]),
            Route("/v1/{path:path}", _Api(rewriter.dialects)),
        ],
        exception_handlers={HTTPException: failed, Exception: failed},
        lifespan=lifespan,
    )
