"""The inspector's routes. All its URLs are relative, so it may be mounted anywhere."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from graticule.inspector.api import Api
from graticule.inspector.parameters import Find, Paging, Parameters, Search, Selection, Side, Which, read
from graticule.inspector.problems import Problem
from graticule.inspector.responses import as_json, download, failure, static_file
from graticule.settings.live import LiveRoutes
from graticule.store.records import StoreError
from graticule.store.store import Store

_MAX_POLICY_BYTES = 100_000


class _Edit(msgspec.Struct, forbid_unknown_fields=True):
    policy: str
    budget: str = ""


def create_inspector(store: Store, routes: LiveRoutes) -> ASGIApp:
    api = Api(store, routes)
    # Fixed threads, because the store keeps a connection for each thread that it has seen. Folds get
    # one of their own, so that they neither hold up the lists nor take much from the proxy.
    readers, folder = ThreadPoolExecutor(4, "graticule-read"), ThreadPoolExecutor(1, "graticule-refold")

    def get(
        path: str,
        answer: Callable[..., object],
        query: type[Parameters] | None = None,
        on: Executor = readers,
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            given = [read(request, query)] if query else []
            return await _run(on, lambda: as_json(answer(*given, **request.path_params)))

        return Route(f"/api{path}", endpoint)

    async def preview(request: Request) -> Response:
        edit = await _edit_in(request)
        return await _run(
            folder, lambda: as_json(api.preview(request.path_params["id"], edit.policy, edit.budget))
        )

    async def body(request: Request) -> Response:
        query, name = read(request, Side), request.path_params["id"]
        return await _run(readers, lambda: download(api.body(query, name), f"{name}-{query.side}.json"))

    async def page(request: Request) -> Response:
        return await _run(readers, lambda: static_file(request.path_params["name"]))

    return Starlette(
        routes=[
            get("/pulse", api.pulse),
            get("/models", api.models),
            get("/totals", api.totals, Selection),
            get("/conversations", api.conversations, Paging),
            get("/conversations/{id}", api.conversation),
            get("/requests", api.requests, Paging),
            get("/requests/{id}", api.request),
            get("/requests/{id}/state", api.state, on=folder),
            get("/requests/{id}/prompt", api.prompt),
            get("/requests/{id}/find", api.find, Find),
            get("/requests/{id}/messages/{index:int}", api.message_at),
            get("/requests/{id}/originals/{handle}", api.marked, Which),
            Route("/api/requests/{id}/body", body),
            Route("/api/requests/{id}/preview", preview, methods=["POST"]),
            get("/search", api.search, Search),
            get("/messages", api.messages, Search),
            get("/messages/{handle}", api.message),
            Route("/{name:path}", page),
        ],
        exception_handlers=dict.fromkeys((Problem, StoreError, HTTPException, Exception), failure),
    )


async def _run(threads: Executor, work: Callable[[], Response]) -> Response:
    return await asyncio.get_running_loop().run_in_executor(threads, work)


async def _edit_in(request: Request) -> _Edit:
    # No other site can send this type without a preflight, which nothing here grants.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Problem(415, "bad_body", 'Send application/json, as in {"policy": "budget: 8000"}.')
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_POLICY_BYTES:
            raise Problem(
                413, "bad_body", f"A policy to preview may have {_MAX_POLICY_BYTES:,} bytes at most."
            )
    try:
        return msgspec.json.decode(body, type=_Edit)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Problem(400, "bad_body", f"Bad body: {error}.") from None
