"""Where a request goes: the upstream's base URL, joined with the path that the client used."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from graticule.wire import endpoint_at
from graticule.wire.dialect import Dialect
from graticule.wire.document import Refusal

_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?"
_OURS = re.compile(r"(?:/v1(?=/)(?!/projects/[^/]+/locations/))+", re.IGNORECASE)
"""Twice, from an SDK that adds it to a base URL which has it already. Before a project, it is Vertex AI's own."""
_FROM_THE_ROOT = re.compile(
    rf"(?:/upload)?{_VERSION}/|/openai/|/api/(?:chat|generate|embed|embeddings|tags|show|ps|version)$"
    r"|/model/.+/(?:invoke|converse)[a-z-]*$"
)
"""Google's, Azure's, Ollama's and Bedrock's. A server's other routes, such as its admin's, stay out of reach."""
_ELSEWHERE = re.compile(rf"(?:{_VERSION})*/(?:openai|deployments|projects|publishers|api|model)/")


def url_for(base: str, dialect: Dialect, path: str) -> str:
    """`/v1` stands for the base URL. A path with a root of its own replaces the version at the end of that."""
    if (ours := _OURS.match(path)) and not dialect.default_version:
        path = path[ours.end() :]
        if not _FROM_THE_ROOT.match(path):
            return base + path
    elif not (_FROM_THE_ROOT.match(path) or (endpoint_at(path) and re.search(f"{_VERSION}/", path))):
        return base + path if re.search(f"{_VERSION}$", base) else base + dialect.default_version + path
    root = re.sub(f"{_VERSION}$", "", base)
    shared = urlsplit(root).path
    return root + path.removeprefix(shared) if path.startswith(f"{shared}/") else root + path


def check_provider(base: str, dialect: Dialect, path: str) -> None:
    """A key and a prompt that are meant for Azure, Vertex AI or a gateway must not go to the default provider."""
    if base != dialect.default_url:
        return
    endpoint = endpoint_at(path)
    if _ELSEWHERE.match(path) or (endpoint and not re.fullmatch(f"(?:{_VERSION})*", endpoint.prefix.lower())):
        message = (
            f"This route is not one of {urlsplit(base).hostname}, and the proxy has no other upstream for it. "
            "Name the server with --upstream, or `upstream` in config.yaml."
        )
        raise Refusal(message, None, "unknown_url", 404)
