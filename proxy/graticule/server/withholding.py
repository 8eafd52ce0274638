"""The credentials that the server itself has in hand, which it keeps out of the store and out of its log."""

from __future__ import annotations

import logging
import os
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress

from graticule.server.client import Client
from graticule.settings.routes import Routes
from graticule.store import masking
from graticule.store.credentials import is_secret_name


def withhold(client: Client, routes: Routes) -> None:
    """For the rest of this request, and all that it starts."""
    masking.CURRENT.set(masking.Masker((*_sent_by(client), *_held_by(routes))))


def _sent_by(client: Client) -> Iterator[str]:
    if client.key:
        yield client.key
    for name, value in client.headers:
        if is_secret_name(name.decode("latin-1")):
            yield (text := value.decode("latin-1"))
            if text.lower().startswith("basic "):
                with suppress(ValueError):
                    yield b64decode(text.split()[-1]).decode().partition(":")[2]


def _held_by(routes: Routes) -> Iterator[str]:
    server = routes.config.server
    names = (server.admin_token_env, server.client_keys_env, *(each.api_key_env for each in routes.upstreams))
    for name in filter(None, names):
        yield from os.environ.get(name, "").replace(",", " ").split()


class MaskedLines(logging.Formatter):
    """Tracebacks and other libraries' messages may quote a header or an upstream's answer."""

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self._formatter = formatter

    def format(self, record: logging.LogRecord) -> str:
        return masking.current().text(self._formatter.format(record))
