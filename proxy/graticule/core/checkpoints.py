"""Views that the fold has reached. They only save work: a miss replays the history and reaches the same view."""

from __future__ import annotations

from graticule.core.caches import LRU
from graticule.core.view import View

_STATE_BYTES, _ITEM_BYTES = 375_000, 186
"""What the stages carry after a collection, and each message's item. Later views share both."""
_COPY_BYTES, _SLOT_BYTES = 8000, 8
"""What each view has to itself."""
_SHARERS = 3


class Checkpoints:
    """The latest views of each conversation serve its next turn. Its milestones serve forks and rewinds.

    Each kind has its own room, so that the past of one conversation never crowds out the present of another.
    """

    def __init__(self, latest_bytes: int, milestone_bytes: int) -> None:
        self._latest: LRU[bytes, View] = LRU(latest_bytes)
        self._milestones: LRU[bytes, View] = LRU(milestone_bytes)

    def get(self, key: bytes) -> View | None:
        return self._latest.get(key) or self._milestones.get(key)

    def put_latest(self, key: bytes, view: View) -> None:
        self._latest.put(key, view, (_STATE_BYTES + _ITEM_BYTES * len(view.items)) // _SHARERS)

    def outdate(self, key: bytes) -> None:
        self._latest.discard(key)

    def put_milestone(self, key: bytes, view: View, *, has_own_state: bool) -> None:
        own = _COPY_BYTES + _SLOT_BYTES * len(view.items)
        self._milestones.put(key, view, own + (_STATE_BYTES if has_own_state else 0))
