"""Bounds on the share of attention that tenured tokens get. They are conditional, and no measurement."""

from __future__ import annotations

from math import exp


def attention_bounds(invariant: int, other: int, logit_gap: float) -> tuple[float, float]:
    """They hold if no token's logit is more than `logit_gap` above another's."""
    if not invariant or not other:
        return (1.0, 1.0) if invariant else (0.0, 0.0)
    kappa = exp(min(logit_gap, 600))
    return invariant / (invariant + kappa * other), min(1.0, kappa * invariant / (invariant + other))
