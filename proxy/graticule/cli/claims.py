"""`graticule claims` and `graticule handoff`: two readings of a logged conversation."""

from __future__ import annotations

import click

from graticule.cli import options
from graticule.cli.terminal import one_line, say, say_json, table
from graticule.core.policy import Budget
from graticule.engine.memory.service import HANDOFF_BUDGET, handed_off
from graticule.engine.restore import Restorer
from graticule.stages.optional.register import Claim, claims_in
from graticule.store.store import Store

_SHOWN = ("id", "type", "subject", "quote", "source", "turn", "handle", "replaces", "replaced_by", "disputes")


@click.command()
@click.argument("conversation", metavar="ID")
@click.option("--conflicts", is_flag=True, help="Only the claims that conflict, in pairs.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.with_store
def claims(store: Store, conversation: str, conflicts: bool, as_json: bool) -> None:
    """List a conversation's rules, decisions, facts and outcomes.

    ID is a conversation's, a request's, or `last`.
    """
    found = {claim.id: claim for claim in claims_in(Restorer(store)(options.latest(store, conversation)))}
    pairs = [(claim, found[old]) for claim in found.values() for old in (*claim.replaces, *claim.disputes)]
    involved = {claim.id for pair in pairs for claim in pair}
    listed = [claim for claim in found.values() if claim.id in involved or not conflicts]
    if as_json:
        for claim in listed:
            say_json({name: getattr(claim, name) for name in _SHOWN})
    elif not listed:
        say("No conflicts." if conflicts else "No claims.")
    elif conflicts:
        for new, old in pairs:
            say(
                f"{_cited(new)}\n  {'replaces' if old.id in new.replaces else 'cannot overrule'} {_cited(old)}"
            )
    else:
        rows = [
            (str(c.id), c.type, str(c.turn), c.source, c.handle, _standing(c), one_line(c.quote, 100))
            for c in listed
        ]
        say(table([("#", "type", "turn", "source", "handle", "standing", "quote"), *rows], right=(0, 2)))


def _cited(claim: Claim) -> str:
    return f"#{claim.id} {claim.type}, {claim.source} at turn {claim.turn}: {one_line(claim.quote, 160)}"


def _standing(claim: Claim) -> str:
    return (
        f"replaced by {claim.replaced_by}"
        if claim.replaced_by
        else f"disputes {claim.disputes[0]}"
        if claim.disputes
        else "current"
    )


@click.command()
@click.argument("conversation", metavar="ID")
@click.argument("subtask")
@click.option(
    "--budget",
    type=options.BudgetType(),
    default=HANDOFF_BUDGET,
    show_default=True,
    metavar="N",
    help="In tokens.",
)
@options.with_store
def handoff(store: Store, conversation: str, subtask: str, budget: Budget) -> None:
    """Print, as JSON, a fresh list of messages with which a subagent can do SUBTASK.

    ID is a conversation's, a request's, or `last`.
    """
    tokens = HANDOFF_BUDGET if budget == "auto" else budget
    say_json(handed_off(Restorer(store), options.latest(store, conversation), subtask, tokens))
