"""Project: gives each item a resolution, from an extract down to an entry in the index."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from graticule.core.draft import Draft
from graticule.core.edits import Authority, Carry, Edit, Project, Resolution, Section
from graticule.stages.layer.account import TASK_TOKENS, account_lines
from graticule.stages.layer.files import evidence_tokens, file_list
from graticule.stages.project.packer import DigestPacker
from graticule.stages.select.account import best_lines
from graticule.stages.select.entries import Entry
from graticule.stages.select.tasks import tasks_of
from graticule.stages.simplify.reading import reading_of
from graticule.stages.state import state_of

_FIRST_NAMES, _MOST_FOR_NAMES = 1000, 0.7
"""A few hundred tokens of names are worth more than anything else, and at a small budget they are most of it."""
_FIRST_EXTRACTS = 0.12
"""The best extracts hold what the model keeps quoting, and get this share however small the digest is."""
_AMPLE, _MORE_NAMES = 8500, 2
"""Past so many tokens the account's lines tell little more. It stops growing, and names take twice their share."""


def project(draft: Draft) -> Iterator[Edit]:
    policy, files = draft.policy, file_list(draft)
    allowance = evidence_tokens(draft) - draft.count("\n".join(files.lines))
    packer = DigestPacker(draft)
    packer.add_shortened()
    left = allowance - packer.add_unread(allowance)

    ranks = policy.project.enabled and policy.select.enabled
    ample, settings = min(allowance, _AMPLE), policy.project
    for_names = int(settings.index_share * (ample + _MORE_NAMES * (allowance - ample)))
    for_names = min(allowance, max(for_names, min(_FIRST_NAMES, int(allowance * _MOST_FOR_NAMES))))
    for_account = min(
        left - for_names - int(allowance * _FIRST_EXTRACTS), int(ample * settings.account_share)
    )
    entries = _account(draft, for_account, packer) if ranks and policy.project.account_share else []
    account = Section("What was done, in excerpts", list(account_lines(draft, entries)), Authority.ACCOUNT)
    yield from (account, files)
    for position in dict.fromkeys(entry.position for entry in entries):
        yield Project(position, Resolution.ACCOUNT, "tells what was done")
    left -= draft.count("\n".join(account.lines))

    packer.told = "\n".join(line for section in draft.scratch.sections for line in section.lines)
    if ranks:
        left -= packer.add_extracts(left - for_names)
        left -= packer.add_names(left)
    packer.add_extracts(left)
    packer.drop_repeated_names()

    for position, shown in sorted(packer.items()):
        places = reading_of(draft, position).names
        names = tuple(sorted(shown.names, key=lambda name: places.get(name, 0)))
        yield Project(position, shown.resolution, shown.why, tuple(sorted(shown.passages)), names)
    passages = frozenset((position, index) for position, shown in packer.items() for index in shown.passages)
    yield Carry(replace(state_of(draft), shown=passages))


def _account(draft: Draft, tokens: int, packer: DigestPacker) -> list[Entry]:
    """Without what the digest or the view has in another form."""
    entries, skipped = (
        list(state_of(draft).account.entries),
        {*draft.view.entries, *draft.projections, *packer},
    )
    tasks = bisect_left([task.request for task in tasks_of(draft)], draft.view.newest)
    return best_lines(draft, entries, tokens - min(tokens // 5, TASK_TOKENS * tasks), skipped)
