"""Whose each message is, and which of its sentences are rules."""
