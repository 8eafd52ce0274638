"""The four experiments, as lists of trials. Within a trial, every arm gets the same conversation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from graticule.core.policy import Policy
from graticule.evaluate.diagnostic import arms
from graticule.evaluate.diagnostic.arms import Arm
from graticule.evaluate.diagnostic.cases import Case
from graticule.evaluate.diagnostic.families import FAMILIES, Draw, fixed_task
from graticule.evaluate.diagnostic.loop import closed_loop
from graticule.evaluate.diagnostic.model import Model
from graticule.evaluate.diagnostic.outcome import Outcome
from graticule.evaluate.diagnostic.transcript import Actions
from graticule.evaluate.methods import ablations

CONTROL, NO_PROXY, WINDOW, PIPELINE = "short history", "no proxy", "sliding window", "full pipeline"
BRIEFED = "with briefs"


@dataclass(frozen=True)
class Plan:
    policy: Policy
    budget: int
    length: int
    sizes: Sequence[int]
    trials: int
    seed: int
    actions: Actions
    ablate: bool
    experiments: Sequence[str]

    def draws(self) -> Iterator[Draw]:
        return (
            Draw(self.seed, trial, self.length, self.budget, self.actions) for trial in range(self.trials)
        )

    @cached_property
    def compared(self) -> dict[str, Arm]:
        variants = [(name, policy) for name, policy in ablations(self.policy) if name.endswith(" off")]
        policies = [(PIPELINE, self.policy), *variants * self.ablate]
        return {
            NO_PROXY: arms.no_proxy,
            WINDOW: arms.sliding_window(self.budget),
            **{name: arms.through(policy, self.budget) for name, policy in policies},
        }

    def compared_on(self, model: Model | None) -> dict[str, Arm]:
        """Briefs take several more requests a trial, so these experiments have them only if the policy does."""
        if model and self.policy.brief.enabled:
            return {**self.compared, BRIEFED: arms.briefed(self.policy, self.budget, model)}
        return self.compared


@dataclass(frozen=True)
class Trial:
    experiment: str
    condition: str
    arm: str
    run: Callable[[], Outcome]


def trials(plan: Plan, model: Model | None) -> list[Trial]:
    return [trial for name in plan.experiments for trial in EXPERIMENTS[name](plan, model)]


def _families(plan: Plan, model: Model | None) -> Iterator[Trial]:
    for draw in plan.draws():
        for family in FAMILIES:
            trial, case = partial(Trial, "families", family.__name__), family(draw)
            if model:
                # If the model fails with no routine work in the way, the other arms say nothing of the proxy.
                yield trial(CONTROL, partial(_ask, family(replace(draw, length=0)), arms.no_proxy, model))
            yield from (
                trial(name, partial(_ask, case, arm, model)) for name, arm in plan.compared_on(model).items()
            )


def _sizes(plan: Plan, model: Model | None) -> Iterator[Trial]:
    compared = {name: plan.compared[name] for name in (NO_PROXY, PIPELINE)}
    return _at_sizes("sizes", plan, plan.sizes, compared, model)


def _compaction(plan: Plan, model: Model | None) -> Iterator[Trial]:
    compared = {
        PIPELINE: plan.compared[PIPELINE],
        "overwritten": arms.overwriting(plan.policy, plan.budget),
    }
    if model:
        compared["model summary"] = arms.summarising(model, plan.budget)
        compared[BRIEFED] = arms.briefed(plan.policy, plan.budget, model)
    return _at_sizes("compaction", plan, [size for size in plan.sizes if size > plan.budget], compared, model)


def _loop(plan: Plan, model: Model | None) -> Iterator[Trial]:
    if model:
        for draw in plan.draws():
            for name, arm in plan.compared_on(model).items():
                yield Trial("loop", "trail", name, partial(closed_loop, draw, arm, model))


def _at_sizes(
    experiment: str, plan: Plan, sizes: Sequence[int], compared: dict[str, Arm], model: Model | None
) -> Iterator[Trial]:
    for draw in plan.draws():
        for size in sizes:
            case = fixed_task(replace(draw, length=size))
            for name, arm in compared.items():
                yield Trial(experiment, str(size), name, partial(_ask, case, arm, model))


def _ask(case: Case, arm: Arm, model: Model | None) -> Outcome:
    sent = arm(case.body)
    seen = Outcome(
        case.is_evident_in(sent.body),
        sent.tokens,
        sent.collections,
        sent.fingerprint,
        sent.briefs,
        variants=case.variants,
    )
    if model is None:
        return seen
    answer = model(sent.body)
    return replace(
        seen,
        correct=case.is_answered_by(answer.message),
        violated=None if answer.overflowed else case.is_violated_by(answer.message),
        rereads=None if answer.overflowed else case.rereads_in(answer.message),
        overflowed=answer.overflowed,
        cut_short=answer.cut_short,
    )


EXPERIMENTS = {"families": _families, "sizes": _sizes, "compaction": _compaction, "loop": _loop}
