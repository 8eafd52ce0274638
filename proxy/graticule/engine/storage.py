"""Opens the store as the configuration describes it."""

from __future__ import annotations

from pathlib import Path

from graticule.settings.routes import Routes
from graticule.store.store import Store


def store_for(
    routes: Routes,
    folder: Path | None = None,
    url: str | None = None,
    *,
    create: bool = True,
    required: bool = True,
) -> Store:
    """`folder` and `url` come from the command line, and outrank the file."""
    settings = routes.config.store
    return Store(
        folder or routes.data_dir,
        url or settings.url,
        create=create,
        required=required,
        lock_timeout=settings.lock_timeout,
        connections=settings.connections,
        text=settings.text,
        audit=settings.audit,
        audit_key=routes.audit_key,
    )
