"""`graticule diagnose`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from graticule.cli import options
from graticule.cli.terminal import safe, say, say_json, table
from graticule.core.marks import counted
from graticule.core.policy import Budget
from graticule.evaluate.diagnostic import results
from graticule.evaluate.diagnostic.experiments import EXPERIMENTS, Plan, trials
from graticule.evaluate.diagnostic.model import Answers, Endpoint, Model, Rehearsal, UpstreamError
from graticule.evaluate.diagnostic.results import ALL, ResultRow
from graticule.evaluate.diagnostic.tables import tables
from graticule.evaluate.diagnostic.transcript import Actions
from graticule.settings.routes import Flags, Routes, base_url

_KEY_VARIABLE = "GRATICULE_API_KEY"
_LEAST_BUDGET = 500
_SIZES = (0.5, 2, 4, 8)
_COUNT, _TOKENS = click.IntRange(1), options.TokensType(1)
_NO_MODEL = (
    "No model was called. This reports only whether the evidence for each answer was present in the prompt, "
    "not what a model would do with it. For that, pass --upstream and --model."
)
_LEGEND = (
    "Brackets hold 95% intervals. +B −W counts the trials that went better and worse than the full pipeline."
)


@click.command()
@click.option("--upstream", metavar="URL", help="A Chat Completions base URL that ends in /v1.")
@click.option("--model", metavar="NAME", help="The model to ask there.")
@click.option("--api-key-env", metavar="NAME", help=f"The variable that holds the key; {_KEY_VARIABLE}.")
@click.option("--ablate", is_flag=True, help="Also try the policy with each operator off in turn.")
@click.option(
    "--only", multiple=True, type=click.Choice(list(EXPERIMENTS)), help="An experiment; repeatable."
)
@click.option("--trials", "count", type=_COUNT, default=12, metavar="N", help="Trials of each task; 12.")
@click.option("--seed", type=int, default=0, metavar="N", help="Another seed gives other tasks.")
@options.policy
@click.option("--budget", type=options.BudgetType(), default="2000", metavar="N", help="In tokens; 2000.")
@click.option("--length", type=_TOKENS, metavar="N", help="Tokens of a family's history; three budgets.")
@click.option(
    "--size", "sizes", multiple=True, type=_TOKENS, metavar="N",
    help="Tokens of the fixed task's history; repeatable; 0.5, 2, 4 and 8 budgets.",
)  # fmt: skip
@click.option(
    "--actions", type=click.Choice(["native", "text"]), default="native",
    help="Use text if the model's template drops tools.",
)  # fmt: skip
@click.option(
    "--field", "fields", multiple=True, metavar="NAME=JSON",
    help="Set a request field, or remove it with null; temperature=0 and max_tokens=400 are set.",
)  # fmt: skip
@click.option("--timeout", type=_COUNT, default=600, metavar="SECONDS", help="For each request; 600.")
@click.option("--answers", type=options.PATH, metavar="FILE", help="To resume from; one in the log's folder.")
@click.option("--yes", is_flag=True, help="Spend the estimated tokens without asking.")
@click.option("--plot", type=options.PATH, metavar="IMAGE", help="Draw the results.")
@options.as_json
@options.config
@options.data_dir
def diagnose(
    upstream: str | None,
    model: str | None,
    api_key_env: str | None,
    ablate: bool,
    only: tuple[str, ...],
    count: int,
    seed: int,
    policy: str | None,
    budget: Budget,
    length: int | None,
    sizes: tuple[int, ...],
    actions: Actions,
    fields: tuple[str, ...],
    timeout: int,
    answers: Path | None,
    yes: bool,
    plot: Path | None,
    as_json: bool,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Measure what the proxy, and each operator, does for your model on generated tasks.

    It estimates the tokens before it spends them, and resumes where it stopped. With no model it
    reports only whether the evidence for each answer was present in the prompt.
    """
    if (upstream is None) != (model is None):
        raise click.UsageError("--upstream and --model go together")
    if budget == "auto" or budget < _LEAST_BUDGET:
        raise click.BadParameter(f"the tasks need a number, {_LEAST_BUDGET} or more", param_hint="--budget")
    if plot and not find_spec("matplotlib"):
        raise click.ClickException("--plot needs matplotlib, which the `plot` extra installs")
    routes = Routes(Flags(config, policy=policy))
    route = routes.route(model or "")
    plan = Plan(
        policy=route.policy,
        budget=budget,
        length=length or 3 * budget,
        sizes=sorted(set(sizes or (int(budget * factor) for factor in _SIZES))),
        trials=count,
        seed=seed,
        actions=actions,
        ablate=ablate,
        experiments=[name for name in EXPERIMENTS if name in only or not only],
    )
    if upstream is None:
        rows = _run(plan, None)
    else:
        endpoint = Endpoint(_url(upstream), {"model": model, **_fields(fields)}, timeout, _key(api_key_env))
        path = answers or (data_dir or routes.data_dir) / "diagnose.jsonl"
        rows = _run_on(endpoint, plan, path, confirmed=yes)

    notes = list(_notes(rows))
    if as_json:
        terms = {name: getattr(plan, name) for name in ("budget", "length", "trials", "seed", "actions")}
        say_json({"model": model, "policy": route.policy_name, **terms, "notes": notes, "results": rows})
    else:
        for title, cells in tables(rows):
            say(f"{title}\n{table(cells, right=range(2, len(cells[0])))}\n")
        say("\n".join([_LEGEND, *notes]))
    if plot:
        _draw(rows, plot)


def _url(text: str) -> str:
    try:
        return base_url(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--upstream") from None


def _key(variable: str | None) -> str | None:
    """No provider's variable is read unasked, lest its key go to another upstream."""
    key = os.environ.get(variable or _KEY_VARIABLE, "").strip()
    if variable and not key:
        raise click.BadParameter("no variable of that name is set", param_hint="--api-key-env")
    if not (key.isascii() and key.isprintable()):
        raise click.ClickException("the key holds characters that a header cannot carry")
    return key or None


def _fields(assignments: tuple[str, ...]) -> dict[str, Any]:
    fields: dict[str, Any] = {"temperature": 0, "max_tokens": 400}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        try:
            fields[name] = json.loads(value)
        except ValueError:
            raise click.BadParameter(
                f"expected NAME=JSON, not {assignment!r}", param_hint="--field"
            ) from None
    return {name: value for name, value in sorted(fields.items()) if value is not None}


def _run_on(endpoint: Endpoint, plan: Plan, path: Path, *, confirmed: bool) -> list[ResultRow]:
    resume = f"The answers so far are in {path}. Run the same command to resume."
    try:
        answers = Answers(endpoint, path)
        _agree_to_spend(plan, answers, confirmed=confirmed)
        return _run(plan, answers)
    except UpstreamError as error:
        raise click.ClickException(safe(f"{error}\n{resume}")) from None
    except OSError as error:
        raise click.ClickException(f"cannot keep the answers in {path}: {error.strerror}") from None
    except KeyboardInterrupt:
        raise click.ClickException(f"interrupted. {resume}") from None


def _agree_to_spend(plan: Plan, answers: Answers, *, confirmed: bool) -> None:
    rehearsal = Rehearsal(answers)
    with click.progressbar(trials(plan, rehearsal), label="Estimating", file=sys.stderr) as bar:
        for trial in bar:
            trial.run()
    requests, tokens = len(rehearsal.unanswered), sum(rehearsal.unanswered.values())
    click.echo(
        f"About {counted(requests, 'request')} and {tokens:,} prompt tokens to send, and the replies; "
        f"{len(rehearsal.answered):,} are already answered.",
        err=True,
    )
    if requests and not confirmed:
        if not sys.stdin.isatty():
            raise click.ClickException("nothing was sent: there is no terminal to ask on, so pass --yes")
        click.confirm("Send them?", abort=True, err=True)


def _run(plan: Plan, model: Model | None) -> list[ResultRow]:
    if not (planned := trials(plan, model)):
        raise click.UsageError(
            "nothing to run: the loop needs a model, and compaction a size over the budget"
        )
    with click.progressbar(planned, label="Diagnosing", file=sys.stderr, show_pos=True) as bar:
        return results.rows([(trial, trial.run()) for trial in bar])


def _notes(rows: list[ResultRow]) -> Iterator[str]:
    if idle := [row.arm for row in rows if row.condition == ALL and row.same_prompts == row.trials]:
        yield f"The same prompts as the full pipeline's, so untested at these sizes: {', '.join(idle)}."
    if any(row.cut_short and row.cut_short.value for row in rows):
        yield "Some replies reached the token limit, and were marked as they stood. --field raises it."
    if rows[0].accuracy is None:
        yield _NO_MODEL


def _draw(rows: list[ResultRow], path: Path) -> None:
    from graticule.evaluate.diagnostic.plot import plot

    try:
        plot(rows, path)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot write {path}: {error}") from None
