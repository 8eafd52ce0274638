"""What a path asks for. It is known by its end, since each host puts a prefix of its own before that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from graticule.wire.request import Json

Action = Literal["generate", "stream", "count", "compact"]
"""`stream` where the path, and not the body, asks for one."""
RouteTable = Mapping[re.Pattern[str], Action | None]

AZURE = r"(?:/deployments/(?P<model>[^/]+))?"
"""What may stand before any of OpenAI's routes."""


class Endpoint(NamedTuple):
    dialect: str
    action: Action
    implied: Json
    """The options that the URL gives in the body's stead."""
    prefix: str
    """What stands before the route itself."""


def route_table(ends: Mapping[str, Action | None]) -> RouteTable:
    """Each key is a pattern for the end of a path, with a group `model` if that names one.

    The first match holds. None is for a route that only looks like one of the dialect's.
    """
    return {re.compile(f"(?:{end})$", re.IGNORECASE): action for end, action in ends.items()}


def normal(path: str) -> str:
    """An upstream may take any of these spellings, so none may slip past as another route."""
    return re.sub(r"/(?:\.?/)+", "/", path).rstrip("/")
