"""Lists what a program can depend on, a line each. Run at a release's commit: python -m tests.release.interface"""

import enum
import inspect
import json
import re
import tempfile
from pathlib import Path

import click
import msgspec

import graticule
from graticule.cli import main
from graticule.settings.schema import Config, PolicyFile
from tests import chats, servers
from tests.providers.fake import Provider
from tests.release import stores

RELEASED = Path(__file__).parent / "interface.txt"
_DRAFT = ("visible", "exchanges", "label", "turn", "spare", "carried")
_BY_NAME = ("timings_ms", "legend")
"""Objects whose keys are data."""


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
        yield f"{name} takes {parameter.name}{where}"
        if parameter.default is not parameter.empty:
            yield f"{name} does without {parameter.name}"


def python_names():
    for name in graticule.__all__:
        value = getattr(graticule, name)
        yield f"graticule.{name}"
        if isinstance(value, enum.EnumType):
            yield from (f"graticule.{name}.{member.name} is {member.value}" for member in value)
        elif value is graticule.Draft:
            yield from (f"graticule.Draft.{member}" for member in _DRAFT if hasattr(value, member))
        elif inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__)):
            yield from _parameters(f"graticule.{name}", value)


def flags(command=main, path="graticule"):
    for parameter in command.params:
        yield from (f"{path} {spelling}" for spelling in (*parameter.opts, *parameter.secondary_opts))
    for name, inner in command.commands.items() if isinstance(command, click.Group) else ():
        yield from flags(inner, f"{path} {name}")


def _settings(kind, path):
    yield path
    if isinstance(kind, msgspec.inspect.LiteralType):
        yield from (f"{path} may be {value}" for value in kind.values)
    for field in getattr(kind, "fields", ()):
        yield from _settings(field.type, f"{path}.{field.name}")
    inner = [getattr(kind, name, None) for name in ("type", "item_type", "value_type")]
    for option in filter(None, (*inner, *getattr(kind, "types", ()))):
        yield from _settings(option, path)


def settings():
    for name, schema in ("config", Config), ("policy", PolicyFile):
        yield from _settings(msgspec.inspect.type_info(schema), name)


def _fields(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from () if key in _BY_NAME else _fields(item, f"{path}.{key}")


def json_fields(proxy, recording):
    """Of the commands and the routes, over the released store."""
    last = proxy.records()[-1]
    names = {"ID": last["id"], "CONVERSATION": last["conversation"], "FILE": recording}
    names["HANDLE"] = json.loads(proxy.cli("search", "module_1", "--json").output.splitlines()[0])["handle"]

    def filled(text):
        return re.sub("|".join(names), lambda found: str(names[found[0]]), text)

    for line in ("logs", "show ID", "search module_1", "stats", "rewrite FILE", "replay FILE --budget 3000"):
        run = servers.cli if "FILE" in line else proxy.cli
        printed = run(*filled(line).split(), "--json").stdout
        values = [json.loads(part) for part in re.split(r"\n(?=\{)", printed.strip())]
        yield from _fields(values, f"{line} --json: ")
    for path in (
        "requests", "requests/ID", "requests/ID/state", "conversations", "conversations/CONVERSATION", "totals",
        "messages?q=module_1", "messages/HANDLE", "models", "pulse", "memory/team",
    ):  # fmt: skip
        yield from _fields(proxy.request("GET", f"/graticule/api/{filled(path)}").json, f"GET {path}: ")
    preview = proxy.post(
        {"policy": "budget: 2000"},
        filled("/graticule/api/requests/ID/preview"),
        content_type="application/json",
    )
    yield from _fields(preview.json, "POST requests/ID/preview: ")
    reply = proxy.post(chats.body(chats.agent()))
    yield from (f"header {name}" for name in reply.headers if name.startswith("x-graticule"))
    yield from re.findall(r"^# TYPE (graticule\w+ \w+)", proxy.request("GET", "/metrics").body.decode(), re.M)


def listed(folder):
    stores.unpacked(1, folder / "data")
    (recording := folder / "request.json").write_text(json.dumps(chats.body(chats.agent())))
    with servers.scripted_upstream() as upstream:
        upstream.script = Provider()
        with servers.proxy(upstream.url, folder / "data", *stores.FLAGS) as proxy:
            return {*python_names(), *flags(), *settings(), *json_fields(proxy, recording)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RELEASED.write_text("\n".join(sorted(listed(Path(scratch)))) + "\n")
