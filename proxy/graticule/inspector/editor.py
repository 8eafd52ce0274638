"""The policy that the page offers for editing: the user's own file, so that what they save has only their edits."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from graticule.core.governance import Rule
from graticule.core.policy import Policy
from graticule.inspector.problems import Problem
from graticule.settings.policies import PRESETS
from graticule.settings.routes import Routes
from graticule.settings.schema import PolicyFile
from graticule.settings.yaml import Document, SettingsError
from graticule.store.records import Record
from graticule.store.store import Store

_FORBIDDEN = {"stages": "load code", "rules_file": "read files", "signed_by": "read files"}
_UNSAVED = PRESETS / "preview"
"""`extends` looks beside the file first, and no name leads to one without a suffix."""


class Editor:
    def __init__(self, store: Store, routes: Routes, record: Record) -> None:
        self._routes, self._record = routes, record
        source = store.policy_of(record.id)
        self.applied = msgspec.json.decode(source, type=Policy) if source else None
        self._file = routes.file_of(record.policy)
        self._own: Document | None = None
        try:
            if self._file and self._file.parent != PRESETS.resolve():
                self._own = Document(self._file, PolicyFile)
            self.current = self.read(self.text)
        except (SettingsError, Problem):
            self._file = self._own = None
            self.text = self._rebuilt()
            self.current = self.applied or Policy()

    @cached_property
    def text(self) -> str:
        if self._own:
            return self._own.text
        return _spelled({"extends": self._file.stem}) if self._file else self._rebuilt()

    @property
    def reproducing(self) -> str:
        """A policy under which a preview is the logged request, even if the file has changed since."""
        return self._rebuilt() if self.changes else self.text

    @cached_property
    def changes(self) -> list[str]:
        """The settings in which the file now differs from the policy that applied."""
        return changed_settings(self.applied, self.remembering(self.current)) if self.applied else []

    def described(self) -> dict[str, object]:
        settings = _differences(_plain(self.applied), _plain(Policy())) if self.applied else None
        return {
            "text": self.text,
            "applied": None
            if settings is None
            else _spelled({"budget": self.budget, **_without_budget(settings)}),
            "changed_since": self.changes,
            "file": self._own.path.name
            if self._own
            else f"{self._file.stem if self._file else 'policy'}.yaml",
            "advice": [self._destination(), self._precedence()],
        }

    @property
    def budget(self) -> Any:
        """As the request had it, from whichever source."""
        return self._record.budget_setting or self._record.budget or "auto"

    def read(self, text: str) -> Policy:
        """As if this were saved, and the request came again."""
        path, text = self._own.path if self._own else _UNSAVED, text.encode("utf-8", "replace").decode()
        try:
            self._check(Document(path, PolicyFile, text))
            policy = self._routes.library.load(path, text)
        except SettingsError as error:
            message = str(error).replace(f"{path}: ", "").replace(f"{path}:", "Line ")
            raise Problem(400, "bad_policy", message) from None
        return replace(policy, rules=tuple(filter(self._holds, (*self._routes.config.rules, *policy.rules))))

    def remembering(self, policy: Policy) -> Policy:
        """With the anchors that long-term memory added to the request's rules."""
        if not (self._record.scope and self.applied):
            return policy
        anchors = (
            rule for rule in self.applied.rules if rule not in self.current.rules and rule == Rule(rule.text)
        )
        return replace(policy, rules=(*policy.rules, *anchors))

    def _holds(self, rule: Rule) -> bool:
        """Headers are not logged, but the rules that applied show which conditions they met."""
        met = (own.when for own in self.applied.rules) if self.applied else ()
        return not rule.when or rule.when in met or rule.when.holds(self._record.model, lambda _: None)

    def _check(self, document: Document) -> None:
        """Before the policy is loaded, since loading is what imports and reads. What the file has already is safe."""
        saved = self._own.values if self._own else {}
        for key, power in _FORBIDDEN.items():
            if document.values.get(key) and document.values[key] != saved.get(key):
                raise document.error(key, f"a preview may not {power}")
        names = self._routes.library.names()
        if document.values.get("extends") not in (None, saved.get("extends"), *names):
            raise document.error(
                "extends", f"a preview may extend only a preset or a named policy: {', '.join(names)}"
            )

    def _rebuilt(self) -> str:
        """From the log, for a policy whose file is gone or has changed."""
        applied, shared = self.applied or Policy(), self._routes.config.rules
        own = replace(applied, rules=tuple(rule for rule in applied.rules if rule not in shared))
        settings = _differences(_plain(own), _plain(Policy()))
        note = "# `stages` is left out: a preview cannot load code.\n" if settings.pop("stages", None) else ""
        return f"{note}{_spelled({'budget': own.budget, **settings})}"

    def _destination(self) -> str:
        config, flag = self._routes.flags.config, self._routes.flags.policy
        if self._own:
            return f"This is {self._own.path}. Save the download in its place, and the proxy takes it up at once."
        if not self._file:
            return (
                f"This proxy has no policy `{self._record.policy}`, so the text is rebuilt from the log. It lacks "
                "the rules whose condition did not hold: copy your edits into your own file."
            )
        name = f"{self._file.stem}.yaml"
        if config and self._record.policy == self._file.stem:
            path = config.resolve().parent / "policies" / name
            return f"Save the download as {path}, where it takes the preset's place."
        instead = f" in place of `--policy {flag}`" if flag else ""
        return f"Save the download, and start the proxy with `--policy ./{name}`{instead}."

    def _precedence(self) -> str:
        if setter := self._routes.budget_set_by(self._record.model):
            return f"Here {setter} overrides a `budget` in this file, so change the budget there."
        return (
            "`--budget`, config.yaml or the header x-graticule-budget would override a `budget` in this file."
        )


def changed_settings(old: Policy, new: Policy) -> list[str]:
    """As dotted names. Two settings are left out where a request may have had them switched for it."""
    if new.recall.tool:
        old = replace(old, recall=replace(old.recall, tool=True))
    old = replace(old, select=replace(old.select, loop_opening=new.select.loop_opening))
    return _names(_plain(old), _plain(new))


def _names(old: Any, new: Any, name: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [name] if old != new else []
    return [
        own for key in old | new for own in _names(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    ]


def _plain(policy: Policy) -> Any:
    return msgspec.json.decode(msgspec.json.encode(policy))


def _without_budget(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != "budget"}


def _spelled(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def _differences(value: Any, default: Any) -> Any:
    if isinstance(value, list):
        return [_differences(item, None) for item in value]
    if not isinstance(value, dict):
        return value
    usual = default or {}
    return {key: _differences(own, usual.get(key)) for key, own in value.items() if own != usual.get(key)}
