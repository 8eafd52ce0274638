"""The routes, and the life cycle of what stands behind them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from graticule import tokens
from graticule.engine.rewriter import Rewriter
from graticule.inspector import create_inspector
from graticule.server import litellm_route
from graticule.server.access import Access
from graticule.server.capacity import Capacity
from graticule.server.client import Client
from graticule.server.memory_api import memory_routes
from graticule.server.network import Network
from graticule.server.proxy import Proxy
from graticule.server.readiness import readiness_route
from graticule.server.recorder import Recorder
from graticule.server.runtime import tune
from graticule.server.telemetry import Metrics, Spans, Watcher, log_line
from graticule.settings.live import LiveRoutes
from graticule.store.records import StoreError
from graticule.store.store import Store
from graticule.wire import DIALECTS
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal

_OWN_PATHS = ("/", "/healthz", "/readyz", "/metrics")
_ADVICE = {401: {"www-authenticate": 'Basic realm="Graticule"'}, 503: {"retry-after": "1"}}


@dataclass(frozen=True)
class _Api:
    """A bare ASGI app, since relaying needs more control than a response object gives."""

    dialects: dict[str, Dialect]
    routes: LiveRoutes
    capacity: Capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        if (client.header("upgrade") or "").lower() == "websocket":
            raise Refusal(
                "This proxy speaks HTTP only; send the request as a POST.", None, "no_websocket", 426
            )
        # Such a request is a browser's or a probe's, and none of the upstream's business.
        is_stray = not (client.key or client.endpoint or scope["path"].startswith(("/v1", "/api/")))
        if scope["path"] in _OWN_PATHS or (is_stray and client.method in ("GET", "HEAD")):
            raise HTTPException(404)
        limits = self.routes.last.config.server
        with self.capacity.admitted(limits.max_requests, limits.max_megabytes * 2**20) as client.claim:
            await scope["state"]["proxy"].handle(client, self.dialects[_dialect_name(client)])


@dataclass(frozen=True)
class _Guarded:
    app: ASGIApp
    admit: Callable[[Client], None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.admit(Client(scope, receive, send))
        await self.app(scope, receive, send)


def create_app(
    routes: LiveRoutes,
    store: Store,
    *,
    exposed: bool = False,
    dedicated: bool = True,
    watchers: Sequence[Watcher] = (),
) -> Starlette:
    """`exposed`: it will listen beyond loopback. `dedicated`: it has the process to itself."""
    rewriter, metrics, first = Rewriter(store), Metrics(), routes.current()
    spans = [Spans()] if first.config.server.otel else []

    def access() -> Access:
        return Access(routes.current().config.server, exposed=exposed)

    for upstream in first.upstreams:
        access().check_setup(upstream)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Proxy]]:
        tokens.count("Loads the vocabulary before the first request.")
        if any(upstream.provider for upstream in first.upstreams):
            litellm_route.load()
        recorder, network = (
            Recorder(rewriter.journal, first.config, metrics.store_failures.inc),
            Network(access),
        )
        proxy = Proxy(routes, rewriter, recorder, network, [log_line, metrics, *spans, *watchers])
        recorder.start_upkeep()
        if dedicated:
            tune()
        try:
            yield {"proxy": proxy}
        finally:
            await proxy.close()
            await network.close()
            recorder.close()
            for exporter in spans:
                exporter.close()

    async def health(_: Request) -> Response:
        routes.current()
        return JSONResponse({"status": "ok", "settings": "stale" if routes.problem else "current"})

    async def exposition(request: Request) -> Response:
        access().to_log(Client(request.scope, request.receive))
        return Response(metrics.exposition(), media_type="text/plain; version=0.0.4")

    async def failed(request: Request, error: Exception) -> Response:
        name = _dialect_name(Client(request.scope, request.receive))
        problem = _refusal(error)
        headers = _ADVICE.get(problem.status)
        return JSONResponse(rewriter.dialects[name].replies.error(problem), problem.status, headers)

    return Starlette(
        routes=[
            Route("/healthz", health),
            readiness_route(store),
            Route("/metrics", exposition),
            *memory_routes(store, routes, lambda client: access().to_own_data(client)),
            Mount(
                "/graticule",
                _Guarded(create_inspector(store, routes), lambda client: access().to_log(client)),
            ),
            Route("/graticule", lambda request: RedirectResponse(request.url.replace(path="/graticule/"))),
            Route("/{path:path}", _Api(rewriter.dialects, routes, Capacity())),
        ],
        exception_handlers=dict.fromkeys((HTTPException, Refusal, StoreError, Exception), failed),
        lifespan=lifespan,
    )


def _dialect_name(client: Client) -> str:
    if endpoint := client.endpoint:
        return endpoint.dialect
    return next((name for name, kind in DIALECTS.items() if any(map(client.header, kind.signs))), "chat")


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        message = f"{error.detail}. The APIs are below /v1, and the inspector is at /graticule/."
        return Refusal(message, None, "unknown_url", error.status_code)
    if isinstance(error, StoreError):
        return Refusal(
            f"The store cannot answer: {str(error).rpartition(': ')[2]}.", None, "store_error", 503
        )
    return Refusal("Graticule failed on this request; its log has the cause.", None, "internal_error", 500)
