"""Trying policies out: replay on recorded conversations, and the demo."""
