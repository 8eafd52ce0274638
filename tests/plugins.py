"""Stages of a user's own, written against the public interface."""

import socket
from dataclasses import dataclass
from pathlib import Path

from graticule import Role, Shorten, Voice


@dataclass(frozen=True)
class Stub:
    over: int = 100

    def __call__(self, draft):
        for position in draft.visible():
            message = draft.history[position]
            if draft.label(position).voice is Voice.OUTPUT and message.tokens > self.over:
                yield Shorten(position, f"[stubbed as {message.handle}]", why=f"over {self.over} tokens")


def crash(while_exists=None):
    def stage(draft):
        if while_exists is None or Path(while_exists).exists():
            raise RuntimeError("out of order")
        return ()

    return stage


def ghostwriter():
    def stage(draft):
        position = next(p for p in draft.visible() if draft.history[p].role is Role.ASSISTANT)
        yield Shorten(position, f"[{draft.history[position].handle}]", why="shorter")

    return stage


def wait(port):
    def stage(draft):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as gate:
            gate.recv(1)
        return ()

    return stage
