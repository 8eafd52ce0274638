"""Anthropic Messages."""

from graticule.wire.messages.requests import Messages

__all__ = ["Messages"]
