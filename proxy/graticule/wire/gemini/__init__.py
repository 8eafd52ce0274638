"""Google's Gemini API, which Vertex AI serves too."""

from graticule.wire.gemini.requests import Gemini

__all__ = ["Gemini"]
