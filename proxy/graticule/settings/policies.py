"""Finds a policy by name or path, and merges it with those that it extends."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from graticule import signing
from graticule.core.draft import Stage
from graticule.core.policy import Plugin, Policy
from graticule.settings.schema import PolicyFile, RulesFile
from graticule.settings.yaml import Document, SettingsError, suggestion

_PACKAGE = Path(__file__).parent.parent
PRESETS = next(p for p in (_PACKAGE / "policies", _PACKAGE.parent.parent / "policies") if p.is_dir())
NAME = re.compile(r"[\w-]{1,64}")
_SUFFIXES = (".yaml", ".yml")


class Policies:
    """`watch` hears of every path whose change could alter a result."""

    def __init__(self, folder: Path | None = None, watch: Callable[[Path], None] = lambda _: None) -> None:
        self._folders = [folder, PRESETS] if folder else [PRESETS]
        self._watch = watch

    def names(self) -> list[str]:
        return sorted({path.stem for folder in self._folders for path in _files(folder)})

    def own_files(self) -> list[Path]:
        return _files(self._folders[0])

    def find(self, reference: str, base: Path, taken: tuple[Path, ...] = ()) -> Path:
        """A name that `taken` already has means the next of that name, so a preset can extend itself."""
        if not NAME.fullmatch(reference):
            return (base / Path(reference).expanduser()).resolve()
        for folder in [*([base] if taken else []), *self._folders]:
            for suffix in _SUFFIXES:
                path = (folder / f"{reference}{suffix}").resolve()
                if path.is_file() and path not in taken:
                    return path
        if any(path.stem == reference for path in taken):
            raise LookupError(f"`{reference}` extends itself")
        hint = suggestion(reference, self.names()) or f"; there are {', '.join(self.names())}"
        raise LookupError(f"no policy is named `{reference}`{hint}")

    def load(self, path: Path, text: str | None = None) -> Policy:
        return msgspec.convert(self._values(path, (), text), Policy)

    def _values(self, path: Path, children: tuple[Path, ...], text: str | None = None) -> dict[str, Any]:
        self._watch(path)
        document = Document(path, PolicyFile, text)
        values = dict(document.values)
        for index, plugin in enumerate(values.get("stages", ())):
            try:
                load_stage(msgspec.convert(plugin, Plugin))
            except SettingsError as error:
                raise document.error(f"stages[{index}]", str(error)) from None
        file, key = values.pop("rules_file", None), values.pop("signed_by", None)
        if key and not file:
            raise document.error("signed_by", "there is no `rules_file` for it to sign")
        if file:
            values["rules"] = [*values.get("rules", ()), *self._rules(document, file, key)]
        if "extends" not in values:
            return values
        try:
            parent = self.find(values.pop("extends"), path.parent, (*children, path))
            if parent in (*children, path) or not parent.is_file():
                raise LookupError(f"{parent} {'extends itself' if parent.is_file() else 'does not exist'}")
        except LookupError as error:
            raise document.error("extends", str(error)) from None
        merged: dict[str, Any] = _merged(self._values(parent, (*children, path)), values)
        return merged

    def _rules(self, policy: Document, file: str, key: str | None) -> list[Any]:
        self._watch(path := policy.path.parent / Path(file).expanduser())
        document = Document(path, RulesFile)
        if key:
            self._watch(key_path := policy.path.parent / Path(key).expanduser())
            self._watch(signature := signing.signature_path(path))
            try:
                signed = b64decode(signature.read_bytes())
                valid = signing.is_signed(
                    signing.public_key(key_path), signed, signing.signable(document.text)
                )
            except signing.KeyProblem as error:
                raise policy.error("signed_by", str(error)) from None
            except (OSError, ValueError):
                valid = False
            if not valid:
                raise policy.error(
                    "rules_file",
                    f"{path} is not signed with {key}, or has changed since; see `graticule sign`",
                )
        return list(document.values.get("rules", ()))


def _files(folder: Path) -> list[Path]:
    return sorted(path for suffix in _SUFFIXES for path in folder.glob(f"*{suffix}"))


def _merged(base: Any, own: Any) -> Any:
    """Lists add up, so that extending a policy cannot lose one of its rules. Own keys come first."""
    if isinstance(base, dict) and isinstance(own, dict):
        return {key: _merged(base.get(key), own[key]) if key in own else base[key] for key in own | base}
    return base + own if isinstance(base, list) and isinstance(own, list) else own


def load_stage(plugin: Plugin) -> Stage:
    module, _, name = plugin.use.partition(":")
    try:
        stage: Stage = getattr(import_module(module), name)(**plugin.options)
    except Exception as error:  # Importing and calling someone's code can raise anything.
        raise SettingsError(f"cannot load `{plugin.use}`: {type(error).__name__}: {error}") from error
    return stage
