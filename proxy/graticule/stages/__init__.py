"""The operators, and the order in which a policy runs them."""

from __future__ import annotations

from collections.abc import Sequence

from graticule.core.draft import Stage
from graticule.core.fold import Pipeline
from graticule.core.policy import Plugin
from graticule.stages.claims import claims, note_claims
from graticule.stages.classify import classify
from graticule.stages.displace import displace, remind
from graticule.stages.layer import layer
from graticule.stages.loops import loops
from graticule.stages.project import project
from graticule.stages.recall import recall
from graticule.stages.remembered import note_facts, remembered, take_in
from graticule.stages.select import select
from graticule.stages.simplify import simplify, simplify_unread
from graticule.stages.timers import timers

_COLLECTION: tuple[tuple[str, Stage], ...] = (
    ("select", select),
    ("project", project),
    ("simplify", simplify),
    ("displace", displace),
    ("layer", layer),
)


def pipeline(plugins: Sequence[tuple[Plugin, Stage]] = ()) -> Pipeline:
    collect: list[tuple[str, Stage]] = [("claims", claims), ("memory", remembered)]
    for name, stage in _COLLECTION:
        collect += [(plugin.use, custom) for plugin, custom in plugins if plugin.before == name]
        collect.append((name, stage))
    return Pipeline(
        arrive=(
            ("classify", classify),
            ("simplify", simplify_unread),
            ("claims", note_claims),
            ("memory", take_in),
        ),
        collect=tuple(collect),
        annotate=(
            ("loops", loops),
            ("recall", recall),
            ("memory", note_facts),
            ("reminders", timers),
            ("displace", remind),
        ),
    )
