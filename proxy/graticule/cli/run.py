"""`graticule run`."""

from __future__ import annotations

import logging
import os
import shutil
import signal
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import click

from graticule.cli import options
from graticule.cli.launch import inherited_providers, pointed_at, remedy_for
from graticule.cli.summary import last_line
from graticule.core.policy import Budget
from graticule.engine.storage import store_for
from graticule.settings.live import LiveRoutes
from graticule.settings.routes import Flags
from graticule.store.records import Record

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@options.upstream
@options.budget
@options.policy
@options.config
@options.data_dir
@options.shadow
def run(
    command: tuple[str, ...],
    upstream: str | None,
    budget: Budget | None,
    policy: str | None,
    config: Path | None,
    data_dir: Path | None,
    shadow: bool,
) -> None:
    """Run COMMAND behind a proxy of its own, as in `graticule run -- claude`.

    Only that process is pointed at the proxy, and none of your files is changed.
    """
    from graticule.server.app import create_app
    from graticule.server.hosting import in_background

    if not (program := shutil.which(command[0])):
        click.echo(f"Error: there is no program {command[0]!r} to run.", err=True)
        raise SystemExit(127)
    live = LiveRoutes(Flags(config, upstream, policy, budget, shadow, inherited_providers(os.environ)))
    # The terminal belongs to the command. Failures are in the log and the summary.
    logging.getLogger("graticule").setLevel(logging.ERROR)
    with closing(store_for(live.current(), data_dir, options.store_url(), required=False)) as store:
        served: list[Record] = []
        with in_background(
            create_app(live, store, watchers=[lambda record, _: served.append(record)])
        ) as origin:
            arguments, environment = pointed_at(origin, [program, *command[1:]], os.environ)
            status = _supervised(arguments, environment)
        click.echo(last_line(served) if served else _warning(program), err=True)
    raise SystemExit(status)


def _supervised(arguments: list[str], environment: dict[str, str]) -> int:
    early: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        # A terminal sends these to the command itself, and twice means something else to an agent.
        elif signal.Signals(number).name not in ("SIGINT", "SIGQUIT") or not _has_terminal():
            child.send_signal(number)

    for name in _PASSED_ON:
        # A signal that is ignored, as under nohup, stays so for the command.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), pass_on)
    try:
        child = subprocess.Popen(arguments, env=environment, close_fds=False)
    except OSError as error:
        click.echo(f"Error: cannot run {arguments[0]!r}: {error.strerror}.", err=True)
        return 126
    for number in early:
        child.send_signal(number)
    # A signal that lands on one of the server's threads would not interrupt a blocking wait on this one.
    while (status := child.poll()) is None:
        time.sleep(0.05)
    return 128 - status if status < 0 else status


def _has_terminal() -> bool:
    for descriptor in range(3):
        with suppress(OSError, AttributeError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return os.name == "nt"


def _warning(program: str) -> str:
    return (
        "graticule: warning: the command sent no request through the proxy. If it called a model, that was not "
        f"bounded. {remedy_for(program)}"
    )
