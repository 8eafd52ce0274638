"""The conversation, the fold and its promises. No I/O, clock or wire format."""
