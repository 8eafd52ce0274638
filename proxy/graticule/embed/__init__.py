"""Ways to use Graticule without its server: a function, ASGI middleware and a LiteLLM callback."""
