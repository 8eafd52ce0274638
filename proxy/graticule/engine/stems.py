"""Follows a conversation whose client edits its history: it drops a passing note, clears old results, puts a clock
in its first message, or slides a window of its own.

No such request is a prefix of the next, so its journal entry is also filed under what does last: the model's replies.
"""

from __future__ import annotations

from hashlib import sha256

from msgspec.structs import replace

from graticule.core.conversation import Role
from graticule.core.fold import Chain
from graticule.engine.attempt import Attempt
from graticule.engine.edited import REACH, clears_results, opening_of, times_in, without_times
from graticule.engine.journal import Found
from graticule.store.records import JournalEntry, Stem

_CLOCK = (
    "the client changes a time of day in its first message, so the provider's prompt cache misses on every request. "
    "Have it put the time in its newest message"
)
_WINDOW = (
    "the client drops or rewrites its oldest messages on every request, so the provider's prompt cache misses and "
    "the whole history is folded again. Have it send the history unchanged, and let the proxy bound it"
)


def followed(attempt: Attempt, chain: Chain, found: Found[JournalEntry]) -> Found[JournalEntry]:
    """With the request before this one, if only a stem leads to it. Files this request's own stems."""
    if len(chain.points) < 2:
        return found
    if found.point == chain.points[-2]:
        earlier = found.earlier
        # A client may edit only now and then, which would lose a brief or where it was collected.
        if (
            attempt.job.route.policy.brief.enabled
            or clears_results(earlier, chain)
            or (earlier and earlier.clocks)
        ):
            attempt.writes[_keys(chain, -1)[0]] = _stem(attempt, chain)
        return found

    whole, recent = _keys(chain, -2)
    stems = attempt.lookup.entries([whole, recent], Stem)
    is_sliding = recent in stems and whole not in stems
    if stem := stems.get(whole):
        attempt.record.conversation = stem.conversation
        found = _with_predecessor(attempt, chain, found, stem)
    elif is_sliding and stems[recent].is_sliding:
        # Only the second time, since once may be a compaction, or another conversation with the same replies.
        attempt.record.conversation = stems[recent].conversation
        attempt.say("client", "warning", _WINDOW)
    attempt.writes |= dict.fromkeys(_keys(chain, -1), replace(_stem(attempt, chain), is_sliding=is_sliding))
    return found


def _with_predecessor(
    attempt: Attempt, chain: Chain, found: Found[JournalEntry], stem: Stem
) -> Found[JournalEntry]:
    if (entry := attempt.lookup.entries([stem.entry], JournalEntry).get(stem.entry)) is None:
        return found
    point = chain.points[-2]
    times = zip(times_in(chain.history).items(), stem.times, strict=False)
    if clocks := {clock for (clock, now), then in times if now != then}:
        attempt.say("client", "warning", _CLOCK)
        return Found(
            found.same, replace(entry, clocks=tuple(sorted(clocks.union(entry.clocks)))), point, intact=0
        )
    sizes = enumerate(zip(chain.history[stem.start : point], stem.sizes, strict=False), stem.start)
    intact = next((position for position, (message, size) in sizes if message.tokens != size), None)
    # What follows the last reply is a passing note, unless it is a result.
    if intact is None or (intact > chain.points[-3] and chain.history[intact].role is not Role.TOOL):
        return Found(found.same, entry, point)
    return Found(found.same, replace(entry, settled=intact), point, intact)


def _stem(attempt: Attempt, chain: Chain) -> Stem:
    start = max(0, len(chain.history) - REACH)
    sizes = tuple([message.tokens for message in chain.history[start:]])
    return Stem(
        chain.hash_at(), attempt.record.conversation, tuple(times_in(chain.history).values()), start, sizes
    )


def _keys(chain: Chain, index: int) -> tuple[bytes, bytes]:
    """For the request that ended at this point: by its opening and all its replies, and by its last replies alone."""
    opening = [m.key for m in without_times(opening_of(chain.history), times_in(chain.history))]
    replies = [chain.history[point].key for point in chain.points[:index]]
    return (
        sha256(b"".join([b"stem", chain.seed, *opening, *replies])).digest(),
        sha256(b"".join([b"recent stem", chain.seed, *replies[-3:]])).digest(),
    )
