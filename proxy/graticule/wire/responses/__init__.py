"""OpenAI Responses."""

from graticule.wire.responses.requests import Responses

__all__ = ["Responses"]
