"""`graticule memory` and `graticule forget`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from graticule.cli import options
from graticule.cli.terminal import one_line, say, say_json, table, when
from graticule.engine.memory.service import MemoryService
from graticule.settings.routes import Flags, Routes
from graticule.store.records import caller_id


def _in_scope(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("scope")
    @options.key
    @options.tenant
    @options.config
    @options.data_dir
    @wraps(command)
    def run(
        scope: str,
        key: str | None,
        tenant: str | None,
        config: Path | None,
        data_dir: Path | None,
        **rest: Any,
    ) -> None:
        command(_notebook(scope, key, tenant, config, data_dir, create=command.__name__ == "add"), **rest)

    return run


def _notebook(
    scope: str,
    key: str | None,
    tenant: str | None,
    config: Path | None,
    data_dir: Path | None,
    *,
    create: bool,
) -> MemoryService:
    """Without a key or a tenant, a scope is meant if only one caller has one of that name."""
    store = options.open_store(config, data_dir, create=create)
    named = None if key is None and tenant is None else caller_id(key, tenant)
    known = [(caller, name) for caller, name in store.scopes() if named in (None, caller)]
    owners = [caller for caller, name in known if name == scope]
    if len(owners) > 1:
        raise click.ClickException(
            f"{len(owners)} callers have a scope named {one_line(scope, 100)}; say whose with --key"
        )
    if not owners and not create:
        others = ", ".join(sorted({name for _, name in known})[:20]) or "none"
        click.echo(
            f"This scope is empty. Those with entries{' for this caller' if named else ''}: {others}.",
            err=True,
        )
    elif not owners and not named:
        click.echo("With no --key, this new scope belongs to clients that send no key.", err=True)
    caller = owners[0] if owners else named or caller_id(None)
    return MemoryService(store, caller, scope, Routes(Flags(config)).config.memory.cycle_days)


@click.group()
def memory() -> None:
    """Read and write long-term memory."""


@memory.command()
@_in_scope
@click.argument("text")
@click.option("--anchor", is_flag=True, help="Always present, and never decaying. The default is a fact.")
@click.option("--author", default="", metavar="NAME", help="Shown to the agents that share the scope.")
def add(notebook: MemoryService, text: str, anchor: bool, author: str) -> None:
    """Remember TEXT in SCOPE, and print its id."""
    say(notebook.add("anchor" if anchor else "fact", text, author)["id"])


@memory.command("list")
@_in_scope
def list_(notebook: MemoryService) -> None:
    """List the entries of SCOPE."""
    _print(notebook.entries())


@memory.command()
@_in_scope
@click.argument("words", nargs=-1, required=True)
def search(notebook: MemoryService, words: tuple[str, ...]) -> None:
    """List the entries of SCOPE that bear on WORDS, best first."""
    _print(notebook.entries(" ".join(words)))


@memory.command()
@_in_scope
@click.argument("entry", metavar="ID")
def delete(notebook: MemoryService, entry: str) -> None:
    """Remove one entry of SCOPE."""
    notebook.delete(entry)


@memory.command()
@_in_scope
def export(notebook: MemoryService) -> None:
    """Print the entries of SCOPE as JSON Lines. The API takes each line back."""
    for entry in notebook.entries():
        say_json(entry)


def _print(entries: list[dict[str, Any]]) -> None:
    rows = [
        (
            e["id"],
            e["type"],
            f"{e['weight']:.2f}",
            when(e["created"]),
            one_line(e["author"], 24),
            one_line(e["text"], 200),
        )
        for e in entries
    ]
    say(table([("id", "type", "weight", "created", "author", "text"), *rows]))


@click.command()
@click.argument("conversation", required=False)
@click.option(
    "--scope", metavar="NAME", help="A scope of long-term memory, with the requests that drew on it."
)
@options.key
@options.tenant
@options.config
@options.data_dir
def forget(
    conversation: str | None,
    scope: str | None,
    key: str | None,
    tenant: str | None,
    config: Path | None,
    data_dir: Path | None,
) -> None:
    """Remove a CONVERSATION or a scope from the store's files, for good.

    CONVERSATION is its id, or that of one of its requests. A conversation that forked from it stays, with
    the history that they share.
    """
    if (conversation is None) == (scope is None):
        raise click.UsageError("name either a conversation or a --scope")
    if scope is None:
        store = options.open_store(config, data_dir)
        name = options.latest(store, conversation or "").conversation
        say(f"Forgot the conversation {name}. Requests removed: {store.forget_conversation(name):,}.")
        if forks := dict.fromkeys(fork.conversation for fork in store.forks(name)):
            say(f"These forked from it, and still hold what was said until then: {', '.join(forks)}.")
    elif removed := _notebook(scope, key, tenant, config, data_dir, create=False).forget():
        say(f"Forgot the scope {scope}. Entries and requests removed: {removed:,}.")
    else:
        raise click.ClickException("there is no such scope")
