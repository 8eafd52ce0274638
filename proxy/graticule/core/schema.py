"""The types in which settings are declared."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Pattern = Annotated[str, Meta(extra={"regex": True})]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Tokens = Annotated[int, Meta(ge=0)]
Turns = Annotated[int, Meta(ge=1)]


def doc(text: str) -> Meta:
    return Meta(description=text)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """In YAML, a plain value stands for the field that `shorthand` names, or else for `enabled`."""
