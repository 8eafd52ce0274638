"""The routes by which a caller reaches its own long-term memory and conversations."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from graticule.engine.memory.service import ENTRY_FIELDS, HANDOFF_BUDGET, MemoryService, handed_off
from graticule.engine.restore import Restorer
from graticule.engine.rows import printable
from graticule.server.client import Client
from graticule.server.withholding import withhold
from graticule.settings.live import LiveRoutes
from graticule.store.store import Store
from graticule.wire.document import Refusal, decode, expect
from graticule.wire.request import Json

_MAX_BYTES = 1 << 20
Work = Callable[[Request, str, Json], Response]


def memory_routes(store: Store, routes: LiveRoutes, admit: Callable[[Client], None]) -> list[Route]:
    restorer = Restorer(store)

    def notebook(request: Request, caller: str) -> MemoryService:
        return MemoryService(
            store, caller, request.path_params["scope"], routes.current().config.memory.cycle_days
        )

    def add(request: Request, caller: str, body: Json) -> Response:
        if unknown := next((name for name in body if name not in ENTRY_FIELDS), None):
            name = printable(unknown, 40)
            raise Refusal(
                f"An entry has 'type', 'text' and 'author', and no '{name}'.", name, "unknown_field"
            )
        author = body.get("author") or request.headers.get("x-graticule-agent", "")
        return JSONResponse(
            notebook(request, caller).add(body.get("type", "fact"), body.get("text"), author), 201
        )

    def listed(request: Request, caller: str, _: Json) -> Response:
        found = notebook(request, caller).entries(request.query_params.get("q"))
        return JSONResponse({"scope": request.path_params["scope"], "entries": found})

    def search(request: Request, caller: str, body: Json) -> Response:
        if not request.query_params.get("q"):
            raise Refusal("A search needs its words in 'q'.", "q", "invalid_value")
        return listed(request, caller, body)

    def delete(request: Request, caller: str, _: Json) -> Response:
        notebook(request, caller).delete(request.path_params["id"])
        return JSONResponse({"deleted": 1})

    def forget(request: Request, caller: str, _: Json) -> Response:
        return JSONResponse({"deleted": notebook(request, caller).forget()})

    def handoff(_: Request, caller: str, body: Json) -> Response:
        record = store.latest(expect(body.get("conversation"), str, "conversation"), caller)
        if record is None:
            raise Refusal(
                "You have no conversation or request with this id.", "conversation", "not_found", 404
            )
        return JSONResponse(
            {
                "messages": handed_off(
                    restorer, record, body.get("subtask"), body.get("budget", HANDOFF_BUDGET)
                )
            }
        )

    def endpoint(work: Work) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            client = Client(request.scope, request.receive)
            admit(client)
            withhold(client, routes.current())
            body = decode(await client.body(_MAX_BYTES), None, 0) if request.method == "POST" else {}
            caller = client.caller(routes.current().config.server.identity_header)
            response = await run_in_threadpool(work, request, caller, expect(body, dict, "body"))
            response.headers.update({"cache-control": "no-store", "x-content-type-options": "nosniff"})
            return response

        return handle

    table: list[tuple[str, str, Work]] = [
        ("POST", "memory/{scope}", add),
        ("GET", "memory/{scope}", listed),
        ("GET", "memory/{scope}/search", search),
        ("GET", "memory/{scope}/export", listed),
        ("DELETE", "memory/{scope}", forget),
        ("DELETE", "memory/{scope}/{id}", delete),
        ("POST", "handoff", handoff),
    ]
    return [Route(f"/graticule/api/{path}", endpoint(work), methods=[method]) for method, path, work in table]
