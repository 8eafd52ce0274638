"""`graticule bound`."""

from __future__ import annotations

from math import isfinite

import click

from graticule.cli import options
from graticule.cli.terminal import say, say_json
from graticule.core.dilution import attention_bounds

_TOKENS = options.TokensType(0, 10**15)


@click.command()
@click.option("--invariant", type=_TOKENS, required=True, metavar="L", help="The tenured tokens.")
@click.option("--other", type=_TOKENS, required=True, metavar="N", help="All other tokens.")
@click.option(
    "--logit-gap",
    type=float,
    required=True,
    metavar="G",
    help="The most that two attention logits differ by.",
)
@options.as_json
def bound(invariant: int, other: int, logit_gap: float, as_json: bool) -> None:
    """Bound the share of attention that the tenured tokens get.

    With κ = exp(G), it lies between L / (L + κN) and κL / (L + N). The bounds are conditional on
    the gap, and are no measurement.
    """
    if not isfinite(logit_gap) or logit_gap < 0:
        raise click.BadParameter("it must be a finite number, 0 or more", param_hint="--logit-gap")
    if not invariant + other:
        raise click.UsageError("a prompt needs at least one token")
    lower, upper = attention_bounds(invariant, other, logit_gap)
    if as_json:
        given = {"invariant": invariant, "other": other, "logit_gap": logit_gap}
        say_json({**given, "lower_bound": lower, "upper_bound": upper, "conditional": True})
    else:
        say(f"lower bound {lower:.2%}\nupper bound {upper:.2%}")
        say(f"These are conditional, not measured: they hold if no two logits differ by over {logit_gap:g}.")
