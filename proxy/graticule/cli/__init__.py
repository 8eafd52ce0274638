"""The `graticule` command."""

from __future__ import annotations

from typing import Any

import click

from graticule.cli import (
    advise,
    bound,
    check,
    claims,
    copy,
    demo,
    diagnose,
    logs,
    mcp,
    memory,
    recall,
    replay,
    rewrite,
    run,
    serve,
    show,
    stats,
    verify,
)
from graticule.cli.terminal import safe
from graticule.evaluate.recordings import UnreadableFile
from graticule.settings.yaml import SettingsError
from graticule.signing import KeyProblem
from graticule.store.records import StoreError
from graticule.wire.document import Refusal


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (SettingsError, StoreError, Refusal, KeyProblem, UnreadableFile) as error:
            raise click.ClickException(safe(str(error))) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        advise.advise, serve.serve, run.run, check.check, logs.logs, show.show, recall.recall, recall.search, stats.stats,
        rewrite.rewrite, replay.replay, demo.demo, claims.claims, claims.handoff, memory.memory, memory.forget,
        verify.verify, verify.sign, diagnose.diagnose, bound.bound, copy.copy, mcp.mcp,
    ],
)  # fmt: skip
@click.version_option(package_name="graticule")
def main() -> None:
    """A proxy that forwards a bounded, cache-stable view of an LLM agent's history."""
