"""When a brief is asked for, and how the journal brings it into the fold. No request waits for one.

A request that nears a collection writes a key into its journal entry, and later entries inherit it. The first to
find a brief under that key makes it a cue. The collection clears the key, so there is one call for each.
"""

from __future__ import annotations

from hashlib import sha256

from msgspec.structs import replace

from graticule.core.brief import BRIEF
from graticule.core.draft import Draft
from graticule.core.fold import Chain, Cue
from graticule.engine.attempt import Attempt
from graticule.engine.calibration import bound_for, scaled
from graticule.engine.journal import Lookup
from graticule.engine.limits import Limits
from graticule.engine.memory.commission import Commission, text_key
from graticule.stages.optional.brief import SHARE, has_new_brief
from graticule.stages.state import state_of
from graticule.store.records import JournalEntry, Summary
from graticule.wire.asides import takes_aside

_TURNS_AHEAD = 2
"""A brief is written while the agent takes its next turn, so it is asked for at least this far ahead."""
_RECENT_TURNS = 8
_EARLIEST = 0.5
"""A view that is less full has too little in it, however large its turns are."""


def with_arrived_brief(entry: JournalEntry, lookup: Lookup, chain: Chain) -> JournalEntry:
    arrived = lookup.entries([text_key(key) for key in entry.awaited], Summary)
    if not arrived or len(chain.points) < 2:
        return entry
    # Right after the model's last reply, which stays where it is if the client drops a note behind it.
    cues = (Cue(chain.points[-2] + 1, BRIEF, summary.text) for summary in arrived.values())
    return replace(entry, cues=(*entry.cues, *cues), awaited=())


def commissioned(
    attempt: Attempt, limits: Limits, entry: JournalEntry, draft: Draft, *, collected: bool
) -> tuple[JournalEntry, Commission | None]:
    """A retry is commissioned again, in case the upstream failed the first time. Only one can claim the call."""
    job, key = attempt.job, sha256(b"brief" + limits.chain.hash_at()).digest()
    if collected and key not in entry.awaited:
        if (brief := state_of(draft).brief).is_fresh and draft.end not in draft.view.fallbacks:
            attempt.say("brief", "brief", f"the digest has a new brief, up to turn {brief.turn}")
        else:
            attempt.say("brief", "note", _why_none(attempt, entry))
        entry = replace(entry, awaited=())
    size = min(draft.policy.brief.max_tokens, int(SHARE * draft.room.size))
    commission = Commission(key, draft, size, job.summariser)
    if not job.sees_reply or job.route.shadow or job.dry or entry.awaited not in ((), (key,)):
        return entry, None
    if has_new_brief(draft) or not _is_near(commission) or job.wants_summary:
        return entry, None
    if job.summariser is None and not (takes_aside(attempt.request) and _fits(attempt, limits, commission)):
        return entry, None
    return replace(entry, awaited=(key,)), commission


def _why_none(attempt: Attempt, entry: JournalEntry) -> str:
    if not attempt.job.sees_reply or attempt.job.route.shadow:
        return "no brief is asked for in shadow mode, or without a server"
    if entry.awaited:
        return "the brief that was asked for is late or has failed, so this collection goes without it"
    return "no request before this collection could carry the call for a brief"


def _is_near(commission: Commission) -> bool:
    draft, policy = commission.draft, commission.draft.policy
    if (age := draft.turn - draft.view.collected_turn) < 1:
        return False
    has_archive = len(draft.visible()) < draft.end
    if has_archive and policy.collect != "on_overflow" and age >= policy.collect - _TURNS_AHEAD:
        return True
    full = min(policy.fill * draft.limit, draft.limit - commission.asking_tokens)
    turns = [
        sum(draft.history[p].tokens for p in exchange) for exchange in draft.exchanges()[1:][-_RECENT_TURNS:]
    ]
    for_large_turns = max(_EARLIEST * full, full - _TURNS_AHEAD * max(turns, default=0))
    return draft.view.tokens >= min(policy.brief.at * full, for_large_turns)


def _fits(attempt: Attempt, limits: Limits, commission: Commission) -> bool:
    """The call must fit the budget, and with its answer the window."""
    request, draft, asking = attempt.request, commission.draft, commission.asking_tokens
    prompt = scaled(request.fixed_tokens + draft.view.tokens + asking, limits.fit)
    more_output = max(0, scaled(commission.size, limits.fit) - (request.max_output or 0))
    window = bound_for(request, attempt.job.route, limits.fit, stretched=True).budget
    return asking <= draft.spare and prompt + more_output <= window
