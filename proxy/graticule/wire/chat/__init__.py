"""OpenAI Chat Completions."""

from graticule.wire.chat.requests import Chat

__all__ = ["Chat"]
