"""Generates the docs' reference tables from the schema and the commands. `make docs` writes them."""

import json
import re
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types

from graticule.cli import main
from graticule.settings.schema import Config, PolicyFile

DOCS = Path(__file__).parent.parent / "docs"


def _bare(kind):
    if isinstance(kind, types.UnionType) and isinstance(kind.types[0], types.StructType):
        return kind.types[0]
    return _bare(kind.type) if isinstance(kind, types.Metadata) else kind


def _values(kind):
    match _bare(kind):
        case types.UnionType(types=options):
            return " or ".join(filter(None, map(_values, options)))
        case types.LiteralType(values=values):
            return ", ".join(f"`{value}`" for value in values)
        case types.IntType() | types.FloatType() as number:
            least = f"over {number.gt:g}" if number.gt is not None else f"{number.ge:g}"
            return f"{least} to {number.le:g}" if number.le else least + " or more" * (number.gt is None)
        case types.NoneType():
            return ""
        case other:
            return {types.BoolType: "true, false", types.StrType: "text", types.DictType: "mapping"}.get(
                type(other), "list"
            )


def _rows(struct, prefix=""):
    for field in struct.fields:
        kind, name = _bare(field.type), prefix + field.name
        inner = _bare(getattr(kind, "item_type", getattr(kind, "value_type", kind)))
        description = field.type.extra_json_schema["description"]
        if isinstance(kind, types.StructType):
            yield f"| **`{name}`** | | | {description} |"
        else:
            unset = field.default in (msgspec.NODEFAULT, None, ())
            default = "" if unset else f"`{json.dumps(field.default).strip(chr(34))}`"
            yield f"| `{name}` | {_values(kind)} | {default} | {description} |"
        if isinstance(inner, types.StructType):
            yield from _rows(
                inner, name + {types.DictType: ".NAME.", types.VarTupleType: "[]."}.get(type(kind), ".")
            )


def _settings(schema):
    return "\n".join(
        ["| setting | values | default | meaning |", "|---|---|---|---|", *_rows(types.type_info(schema))]
    )


def _commands():
    def section(name, command):
        context = click.Context(
            command, info_name=f"graticule {name}", terminal_width=100, **main.context_settings
        )
        if isinstance(command, click.Group):
            return "\n\n".join(section(f"{name} {own}", inner) for own, inner in command.commands.items())
        return f"### {name}\n\n```text\n{command.get_help(context)}\n```"

    return "\n\n".join(section(name, command) for name, command in main.commands.items())


def regenerated(text):
    parts = {
        "config": lambda: _settings(Config),
        "policy": lambda: _settings(PolicyFile),
        "commands": _commands,
    }
    pattern = r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{parts[found[2]]()}\n{found[3]}", text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(regenerated(page.read_text()))
