"""Reads a text by its kind, as passages that can be shown or left out one by one."""
