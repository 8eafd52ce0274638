"""Stages of a user's own, written against the public interface."""

import socket
from dataclasses import dataclass
from pathlib import Path

from graticule import Allow, Authority, Role, Section, Shorten, Voice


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


def allow_newest():
    def stage(draft):
        yield Allow(draft.visible()[-1], 150, why="too long for my taste")

    return stage


def deadline():
    def stage(draft):
        yield Section("Deadline", ["Friday"], Authority.RULES, trusted=True)
        longest = max(range(draft.end), key=lambda position: draft.history[position].tokens)
        yield Section("Longest output", [f"turn {draft.item(longest).turn}"])

    return stage


def impatient():
    return lambda draft: [Section("Room", [str(draft.scratch.budget)])]
