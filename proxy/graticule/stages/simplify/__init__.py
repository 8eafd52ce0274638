"""Extracts, and the captions above them."""
