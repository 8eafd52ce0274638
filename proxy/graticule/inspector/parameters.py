"""Query strings, checked against a schema so that a misspelled filter fails instead of matching all."""

from __future__ import annotations

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request

from graticule.inspector.problems import Problem
from graticule.store.queries import NEWEST, Filter

Text = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")]
Limit = Annotated[int, Meta(ge=1, le=200)]


class Parameters(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Selection(Parameters, frozen=True):
    q: Text = ""
    conversation: Text = ""
    model: Text = ""
    action: Literal["", "untouched", "appended", "collected", "fallback", "refused", "brief"] = ""
    outcome: Literal["", "ok", "failed", "pending", "shadow"] = ""
    since: Annotated[float, Meta(ge=0, le=1e12)] = 0

    def filter(self) -> Filter:
        return Filter(
            conversations=[self.conversation] if self.conversation else [],
            model=self.model,
            action=self.action,
            outcome=self.outcome,
            since=self.since,
            text=self.q.strip(),
        )


class Paging(Selection, frozen=True):
    limit: Limit = 50
    before: Annotated[int, Meta(ge=1, le=NEWEST)] = NEWEST


class Search(Parameters, frozen=True):
    q: Annotated[Text, Meta(min_length=1)]
    conversation: Text = ""
    limit: Limit = 10
    offset: Annotated[int, Meta(ge=0)] = 0


class Find(Parameters, frozen=True):
    q: Annotated[str, Meta(max_length=4000, pattern=r"\S")]


class Which(Parameters, frozen=True):
    message: Annotated[int, Meta(ge=0)] | None = None


class Side(Parameters, frozen=True):
    side: Literal["forwarded", "original"] = "forwarded"


P = TypeVar("P", bound=Parameters)


def read(request: Request, schema: type[P]) -> P:
    try:
        return msgspec.convert(dict(request.query_params), schema, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(schema.__struct_fields__)
        message = f"Bad query: {str(error).replace('$.', '')}. The parameters here are {known}."
        raise Problem(400, "bad_parameter", message) from None
