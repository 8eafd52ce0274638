"""Opens the store as the configuration describes it."""

from __future__ import annotations

from pathlib import Path

from graticule.settings.routes import Routes
from graticule.store.sqlite import Store


def store_for(routes: Routes, folder: Path | None = None, *, create: bool = True) -> Store:
    settings = routes.config.store
    return Store(
        folder or routes.data_dir,
        create=create,
        text=settings.text,
        audit=settings.audit,
        audit_key=routes.audit_key,
    )
