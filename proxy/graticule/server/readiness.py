"""`/readyz`, which tells a balancer whether to send requests here."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from graticule.store.store import Store


def readiness_route(store: Store) -> Route:
    async def readiness(request: Request) -> Response:
        is_draining = getattr(request.app.state, "is_draining", False)
        # Replicas share their store. If its failure made them unready, none would be left to serve without it.
        report = {
            "status": "draining" if is_draining else "ready",
            "store": "failing" if store.problem else "ok",
        }
        return JSONResponse(report, 503 if is_draining else 200)

    return Route("/readyz", readiness)
