"""Signed thinking is valid only after the very prompt that it answered. This decides which of it still is."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import sha256

from graticule.core.conversation import Role
from graticule.core.view import NO_MESSAGE, Entry, View
from graticule.engine.journal import Found
from graticule.store.records import Sent
from graticule.wire.profiles import Profile
from graticule.wire.request import Request


class Signatures:
    def __init__(self, request: Request, entries: Sequence[Entry], profile: Profile, tools: bytes) -> None:
        """`tools` stands for what the proxy has changed of them, and is empty if nothing."""
        self._history, self._entries, self._profile = request.history, entries, profile
        self._end, self._tools = len(request.history), tools

    def sent(self, found: Found[Sent], *, refused: bool) -> Sent:
        """What to send now. `refused`: the provider has just said that the blocks are void."""
        binds = refused or any(entry and entry.binds for entry in (found.same, found.earlier))
        start = 0
        if refused:
            start = self._end
        elif binds or self._profile.thinking == "bound":
            start = self._first_valid(found)
        return Sent(self._prompt(self._end, start), start, binds)

    def replayed(self, view: View) -> Sent:
        """For a preview: as if each earlier request had come through here, so that only a collection voids any."""
        is_void = view.collections and self._profile.thinking == "bound"
        start = sum(item.turn <= view.collected_turn for item in view.items) if is_void else 0
        return Sent(self._prompt(self._end, start), start)

    def dropped(self, sent: Sent) -> list[int]:
        positions = (entry.position for entry in self._entries if 0 <= entry.position < sent.signed_from)
        return [position for position in positions if self._history[position].signed_tokens]

    def _first_valid(self, found: Found[Sent]) -> int:
        """What is kept is always one unbroken run up to the end, as providers require."""
        same, earlier = found.same, found.earlier
        if same and same.prompt == self._prompt(self._end, same.signed_from):
            return same.signed_from
        if earlier and earlier.prompt != self._prompt(found.point, earlier.signed_from):
            return self._end
        start = earlier.signed_from if earlier else 0
        # A reply that did not come through here answered the client's own history.
        unseen = self._history[found.point + 1 if earlier else 0 :]
        whole = len(self._entries) == self._end and all(entry.untouched for entry in self._entries)
        changed = start or self._tools or not whole
        return self._end if changed and any(message.role is Role.ASSISTANT for message in unseen) else start

    def _prompt(self, end: int, signed_from: int) -> bytes:
        """The client's own changes to system text and tools are left out: they are the same without us."""
        running = sha256(self._tools)
        for entry in self._entries:
            if entry.position >= end:
                break
            if entry.position != NO_MESSAGE:
                message = self._history[entry.position]
                running.update(message.key)
                if message.signed_tokens and entry.position < signed_from:
                    running.update(b"-")
            if not entry.untouched:
                place = self._profile.reminders if entry.reminder else ""
                running.update(
                    ascii((entry.text, entry.suffix, entry.reminder, entry.attachments, place)).encode()
                )
        return running.digest()[:16]
