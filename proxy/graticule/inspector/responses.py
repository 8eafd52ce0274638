"""Everything that leaves the inspector: JSON, errors and the page's files, all under the same headers."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from graticule.inspector.problems import Problem
from graticule.store.records import StoreError

_POLICY = (
    "default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self' data:", "connect-src 'self'",
    "base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'",
    # With these the browser itself refuses to parse a string as HTML.
    "require-trusted-types-for 'script'", "trusted-types 'none'",
)  # fmt: skip
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
# Not left to `mimetypes`: Windows may call a script text/plain, which nosniff would then block.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = Path(__file__).parent / "static"


def as_json(value: object, status: int = 200) -> Response:
    """Escaped to ASCII, since a client's text may hold lone surrogates."""
    body = json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
    return Response(body, status, _HEADERS, "application/json")


def download(body: bytes, name: str) -> Response:
    headers = {**_HEADERS, "content-disposition": f'attachment; filename="{name}"'}
    return Response(body, 200, headers, "application/json")


@cache
def _files() -> dict[str, Path]:
    """A name is only ever looked up here, so none can lead outside the folder."""
    return {p.relative_to(_STATIC).as_posix(): p for p in _STATIC.rglob("*") if p.suffix in _TYPES}


def static_file(name: str) -> Response:
    if (path := _files().get(name or "index.html")) is None:
        raise HTTPException(404)
    return Response(path.read_bytes(), 200, _HEADERS, _TYPES[path.suffix])


async def failure(request: Request, error: Exception) -> Response:
    match error:
        case Problem():
            problem = error
        case StoreError():
            problem = Problem(503, "store_failed", f"The log cannot be read: {error}")
        case HTTPException():
            message = f"{error.detail}: {request.method} {request.url.path}"
            problem = Problem(error.status_code, "unknown_url", message)
        case _:
            message = f"The inspector failed with {type(error).__name__}; the proxy's log has the details."
            problem = Problem(500, "internal_error", message)
    return as_json({"error": {"code": problem.code, "message": str(problem)}}, problem.status)
