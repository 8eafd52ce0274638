"""The web inspector: what the model saw, what it did not, and why."""

from graticule.inspector.app import create_inspector

__all__ = ["create_inspector"]
