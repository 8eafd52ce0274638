"""Bringing archived text back: the index, automatic notes and the tool."""
