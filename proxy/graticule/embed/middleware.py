"""`graticule.Middleware`: the whole proxy, with an ASGI application as its upstream."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graticule.embed.function import File, PolicyLike, flags_of
from graticule.engine.rewriter import Rewriter
from graticule.engine.storage import store_for
from graticule.server.client import Client, Headers
from graticule.server.proxy import Proxy
from graticule.server.recorder import Recorder
from graticule.server.upstream import Payload, Reply
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Route
from graticule.settings.schema import UpstreamSettings
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal
from graticule.wire.request import Request


class Middleware:
    """Rewrites each POST to one of the APIs below `prefix`. There is a log only if `data_dir` is given."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        budget: int | str | None = None,
        policy: PolicyLike | None = None,
        config: File | None = None,
        data_dir: File | None = None,
        prefix: str = "/v1",
    ) -> None:
        routes = LiveRoutes(flags_of(budget, policy, config))
        store = store_for(routes.current(), Path(data_dir)) if data_dir else None
        self._app, self._rewriter = app, Rewriter(store)
        self._recorder = Recorder(self._rewriter.journal, routes.current().config)
        self._proxy = Proxy(routes, self._rewriter, self._recorder, _Wrapped(app))
        self._prefix = prefix.rstrip("/") + "/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        is_ours = scope.get("method") == "POST" and path.startswith(self._prefix)
        if is_ours and (endpoint := (client := Client(scope, receive, send)).endpoint):
            self._recorder.start_upkeep()
            await self._proxy.handle(client, self._rewriter.dialects[endpoint.dialect])
        else:
            await self._app(scope, receive, send)


class _Wrapped:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    def complete(
        self, upstream: UpstreamSettings, client_key: str | None, body: bytes
    ) -> AbstractAsyncContextManager[Reply]:
        raise Refusal("the middleware has no upstream of its own to ask")

    async def window(self, route: Route, request: Request, client: Client) -> None:
        return None

    @asynccontextmanager
    async def call(
        self, upstream: UpstreamSettings, dialect: Dialect, client: Client, headers: Headers, body: Payload
    ) -> AsyncIterator[Reply]:
        inbox, outbox = asyncio.Queue[Message](), asyncio.Queue[Message](maxsize=1)
        inbox.put_nowait({"type": "http.request", "body": body})
        # The reply is read here, so it must come uncompressed and as plain messages.
        plain = [(name, value) for name, value in headers if name != b"accept-encoding"]
        scope = {**client.scope, "headers": plain, "extensions": {}}
        app = asyncio.ensure_future(self._app(scope, inbox.get, outbox.put))
        complete = False

        async def next_message() -> Message:
            message = asyncio.ensure_future(outbox.get())
            try:
                await asyncio.wait([message, app], return_when=asyncio.FIRST_COMPLETED)
                if not message.done() and outbox.empty():
                    app.result()
                    raise RuntimeError("the application ended without finishing its response")
                return await message
            finally:
                message.cancel()

        async def chunks() -> AsyncIterator[bytes]:
            nonlocal complete
            while not complete:
                message = await next_message()
                complete = not message.get("more_body")
                yield message.get("body", b"")

        try:
            start = await next_message()
            returned = [(k.lower(), v) for k, v in start.get("headers", ()) if k.lower() != b"content-length"]
            yield Reply(start["status"], returned, chunks())
        finally:
            inbox.put_nowait({"type": "http.disconnect"})
            # After a whole reply the application may have background work to finish.
            if complete:
                _finishing.add(app)
                app.add_done_callback(_finishing.discard)
            else:
                app.cancel()


_finishing: set[asyncio.Future[None]] = set()
"""The event loop itself holds a task only weakly."""
