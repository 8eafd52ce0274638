"""`graticule recall` and `graticule search`: the archive, by handle and by content."""

from __future__ import annotations

import re

import click

from graticule.cli import options
from graticule.cli.terminal import one_line, say, say_exactly, say_json, when
from graticule.clients.output import unwrapped
from graticule.engine.restore import Restorer
from graticule.stages.recall.addresses import NoSuchAddress, is_address, opened
from graticule.store.store import Store


@click.command()
@click.argument("handle")
@click.option("--lines", metavar="A-B", help="Only these lines, counted from 1 as in the markers.")
@click.option(
    "--conversation", "-c", metavar="ID", default="last", show_default=True, help="In which an address lies."
)
@options.with_store
def recall(store: Store, handle: str, lines: str | None, conversation: str) -> None:
    """Print an archived message, whole and as it was, or open an address.

    HANDLE is ten hex digits from a marker, or `tasks`, `task/3`, `turn/12` or `file/src/app.py`.
    """
    if is_address(handle):
        try:
            text = opened(Restorer(store)(options.latest(store, conversation)), handle)
        except NoSuchAddress as error:
            raise click.ClickException(str(error)) from None
        say(text if lines is None else part_of(text, lines).removesuffix("\n"))
        return
    if not re.fullmatch(r"[0-9a-f]{4,64}", handle := handle.strip("()[] ").lower()):
        raise click.BadParameter(
            "a handle is ten hex digits, as in `archived as 3f9a1c07be`, and an address is like `task/3`",
            param_hint="HANDLE",
        )
    found = store.recall(handle)
    if len(found) != 1:
        problem = (
            "several messages: " + ", ".join(m.handle for m in found)
            if found
            else "nothing; it may have expired"
        )
        raise click.ClickException(f"`{handle}` matches {problem}")
    text = found[0].text if lines is None else part_of(unwrapped(found[0].text)[0], lines)
    say_exactly(text.encode("utf-8", "surrogatepass"))


def part_of(text: str, wanted: str) -> str:
    lines = text.split("\n")
    found = re.fullmatch(r"(\d{1,9})(?:([-–:])(\d{0,9}))?", wanted.strip())
    first = int(found[1]) if found else 0
    last = first if not found or not found[2] else int(found[3] or max(first, len(lines)))
    if not 1 <= first <= last:
        raise click.BadParameter("expected a range such as 10-40, counted from 1", param_hint="--lines")
    if first > len(lines):
        raise click.BadParameter(f"the message has only {len(lines)} lines", param_hint="--lines")
    return "\n".join(lines[first - 1 : last]) + "\n"


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.with_store
def search(store: Store, text: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Find archived messages that hold all the words of TEXT."""
    query = " ".join(text)
    found = store.search(query, limit)
    for message in found:
        number, line = best_line(unwrapped(message.text)[0], query)
        if as_json:
            place = {"handle": message.handle, "line": number, "conversation": message.conversation}
            say_json({**place, "role": message.role, "time": message.time, "text": line})
        else:
            say(
                f"{message.handle}  {when(message.time)}  {message.role:9}  line {number}: {one_line(line, 160)}"
            )
    if not found:
        click.echo("Nothing in the archive matches.", err=True)


def best_line(text: str, query: str) -> tuple[int, str]:
    words = [query.lower(), *re.findall(r"\w+", query.lower())]
    number, line = max(
        enumerate(text.split("\n"), 1), key=lambda pair: sum(w in pair[1].lower() for w in words)
    )
    start = next((at for word in words if (at := line.lower().find(word)) >= 0), 0)
    return number, line[max(0, start - 60) :][:300]
