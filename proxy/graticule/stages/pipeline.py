"""The order in which a policy runs the stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from graticule.core.draft import Draft, Stage
from graticule.core.edits import Allow, Edit, Warn
from graticule.core.fold import Pipeline
from graticule.core.policy import Plugin
from graticule.stages.classify.stage import classify, unmatched_pins
from graticule.stages.displace import displace, remind
from graticule.stages.layer.stage import layer
from graticule.stages.optional.brief import show_brief, take_brief
from graticule.stages.optional.claims import claims, note_claims
from graticule.stages.optional.loops import loops
from graticule.stages.optional.memory import note_facts, remembered, take_in
from graticule.stages.optional.reminders import reminders
from graticule.stages.optional.tools import collect_on_unloading
from graticule.stages.project.stage import project
from graticule.stages.recall.stage import recall
from graticule.stages.select.pictures import ask_for_pictures
from graticule.stages.select.stage import select
from graticule.stages.simplify.stage import cut_to_allowance, simplify, simplify_doomed, simplify_unread

ALGORITHM = 2
"""Raised by each release that forwards other bytes for the same history, so that the log can say why."""

_ON_ARRIVAL = (
    ("classify", classify),
    ("simplify", simplify_unread),
    ("simplify", simplify_doomed),
    ("claims", note_claims),
    ("memory", take_in),
    ("brief", take_brief),
    ("tools", collect_on_unloading),
    ("select", ask_for_pictures),
)
_SECTIONS = (("claims", claims), ("memory", remembered), ("brief", show_brief))
"""Stages that yield a `Section` of the digest. They run first, so that select sets their room aside."""
_COLLECTION = (
    ("select", select),
    ("project", project),
    ("simplify", simplify),
    ("displace", displace),
    ("layer", layer),
)
_NOTES = (
    ("loops", loops),
    ("recall", recall),
    ("memory", note_facts),
    ("reminders", reminders),
    ("displace", remind),
)


def pipeline(plugins: Sequence[tuple[Plugin, Stage]] = ()) -> Pipeline:
    collect: list[tuple[str, Stage]] = [("classify", unmatched_pins), *_SECTIONS]
    for name, stage in _COLLECTION:
        own = ((plugin.use, custom) for plugin, custom in plugins if plugin.before == name)
        is_late = name not in ("select", "project")
        collect += [(use, partial(_honouring_allowances, custom, is_late=is_late)) for use, custom in own]
        collect.append((name, stage))
    return Pipeline(_ON_ARRIVAL, tuple(collect), _NOTES)


def _honouring_allowances(stage: Stage, draft: Draft, *, is_late: bool) -> Iterator[Edit]:
    """Once project has run, nothing else would act on a plugin's `Allow`."""
    for edit in stage(draft):
        yield edit
        if isinstance(edit, Allow) and draft.is_sealed(edit.position):
            yield Warn(f"{draft.history[edit.position].handle} cannot be cut, so its allowance was ignored")
        elif isinstance(edit, Allow) and is_late:
            yield from cut_to_allowance(draft, edit)
