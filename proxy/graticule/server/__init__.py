"""The ASGI application, and the upstreams behind it."""
