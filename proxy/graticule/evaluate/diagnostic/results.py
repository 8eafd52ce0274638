"""From outcomes to rows of estimates, each with a 95% interval."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb, sqrt
from random import Random
from statistics import fmean, quantiles

from msgspec import Struct

from graticule.evaluate.diagnostic.experiments import PIPELINE, Trial
from graticule.evaluate.diagnostic.outcome import Outcome

ALL = "all"
_Z = 1.959964
_RESAMPLES = 1000


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float
    n: int


class Contrast(Struct, frozen=True):
    """The trials in which an arm did better and worse than the full pipeline, and the exact sign test of them."""

    better: int
    worse: int
    p: float


class ResultRow(Struct, frozen=True, omit_defaults=True):
    experiment: str
    condition: str
    arm: str
    trials: int
    variant: str | None = None
    evidence: Estimate | None = None
    accuracy: Estimate | None = None
    violations: Estimate | None = None
    overflows: Estimate | None = None
    cut_short: Estimate | None = None
    stuck: Estimate | None = None
    rereads: Estimate | None = None
    steps: Estimate | None = None
    files: Estimate | None = None
    tokens: Estimate | None = None
    collections: Estimate | None = None
    briefs: Estimate | None = None
    against_pipeline: Contrast | None = None
    """By accuracy, or with no model by evidence."""
    same_prompts: int | None = None
    """The trials that ended in the very prompt that the full pipeline sent."""


def share(observations: Iterable[bool | None]) -> Estimate | None:
    """Wilson's interval, which stays honest at none and at all."""
    if not (known := [seen for seen in observations if seen is not None]):
        return None
    n, hits = len(known), sum(known)
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return _rounded(hits / n, max(0.0, centre - reach), centre + reach, n)


def mean(observations: Iterable[int | None]) -> Estimate | None:
    """A percentile bootstrap, since counts are skewed. It has no width where all trials agree."""
    if not (known := [seen for seen in observations if seen is not None]):
        return None
    chance, n = Random(0), len(known)
    cuts = quantiles((sum(chance.choices(known, k=n)) / n for _ in range(_RESAMPLES)), n=40)
    return _rounded(fmean(known), cuts[0], cuts[-1], n)


def contrast(pairs: Sequence[tuple[bool, bool]]) -> Contrast:
    better, worse = pairs.count((True, False)), pairs.count((False, True))
    tail = sum(comb(better + worse, k) for k in range(min(better, worse) + 1)) / (1 << (better + worse))
    return Contrast(better, worse, min(1.0, 2 * tail))


def rows(finished: Iterable[tuple[Trial, Outcome]]) -> list[ResultRow]:
    groups: defaultdict[tuple[str, str, str | None], dict[str, list[Outcome]]] = defaultdict(dict)
    for trial, outcome in finished:
        places = [(trial.condition, variant) for variant in (None, *outcome.variants)]
        for condition, variant in ([(ALL, None)] if trial.experiment == "families" else []) + places:
            groups[trial.experiment, condition, variant].setdefault(trial.arm, []).append(outcome)
    return [_row(*place, arm, by_arm) for place, by_arm in groups.items() for arm in by_arm]


def _row(
    experiment: str, condition: str, variant: str | None, arm: str, by_arm: dict[str, list[Outcome]]
) -> ResultRow:
    outcomes = by_arm[arm]
    pairs = list(zip(outcomes, by_arm[PIPELINE], strict=True)) if arm != PIPELINE else []
    return ResultRow(
        experiment,
        condition,
        arm,
        len(outcomes),
        variant,
        evidence=share(o.evidence for o in outcomes),
        accuracy=share(o.correct for o in outcomes),
        violations=share(o.violated for o in outcomes),
        overflows=share(o.overflowed for o in outcomes),
        cut_short=share(o.cut_short for o in outcomes),
        stuck=share(o.stuck for o in outcomes),
        rereads=mean(o.rereads for o in outcomes),
        steps=mean(o.steps for o in outcomes),
        files=mean(o.files for o in outcomes),
        tokens=mean(o.tokens for o in outcomes),
        collections=mean(o.collections for o in outcomes),
        briefs=mean(o.briefs for o in outcomes),
        against_pipeline=contrast([(own.passed, other.passed) for own, other in pairs]) if pairs else None,
        same_prompts=sum(own.prompt == other.prompt for own, other in pairs) if pairs else None,
    )


def _rounded(value: float, low: float, high: float, n: int) -> Estimate:
    return Estimate(round(value, 4), round(low, 4), round(high, 4), n)
