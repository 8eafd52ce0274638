"""Where `Store` used to be."""

from graticule.store.store import Store

__all__ = ["Store"]
