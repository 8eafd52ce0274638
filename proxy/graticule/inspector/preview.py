"""A logged request, rewritten under a policy typed into the page. Nothing is sent or stored."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import yaml

from graticule.core.policy import Policy
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.inspector.comparison import comparison
from graticule.inspector.problems import Problem, no_text
from graticule.settings.live import LiveRoutes
from graticule.settings.policies import Policies
from graticule.settings.schema import PolicyFile
from graticule.settings.yaml import Document, SettingsError
from graticule.store.records import Record
from graticule.store.store import Store
from graticule.wire.document import Refusal

_FORBIDDEN = {"stages": "load code", "rules_file": "read files", "signed_by": "read files"}


def preview(store: Store, routes: LiveRoutes, record: Record, text: str) -> dict[str, object]:
    policy = read_policy(text)
    # Headers are not logged, so a condition sees none.
    rules = [rule for rule in policy.rules if not rule.when or rule.when.holds(record.model, lambda _: None)]
    if (body := store.bodies(record.id)[0]) is None:
        raise no_text("it cannot be previewed")
    route = replace(
        routes.current().route(record.model, record.dialect),
        policy_name="preview",
        policy=msgspec.structs.replace(policy, rules=tuple(rules)),
        budget=policy.budget,
        ratio=record.ratio,
        shadow=False,
    )
    # Without a store there is no journal, so the policy applies from the conversation's first turn.
    rewriter = Rewriter()
    try:
        request = rewriter.dialects[record.dialect].parse(body)
        rewrite = rewriter(Job(request, route, sees_reply=True, dry=True))
    except Refusal as refusal:
        raise Problem(422, "refused", f"The proxy would refuse this request. {refusal.message}") from None
    done = rewrite.transaction
    return comparison(rewrite.record, done.rows, done.expanded.data if done.expanded else body, rewrite.body)


def read_policy(text: str) -> Policy:
    with TemporaryDirectory() as folder:
        # `extends` looks beside the file first, and no name leads to one without a suffix.
        path = Path(folder, "policy")
        path.write_bytes(text.encode("utf-8", "replace"))
        try:
            _check(Document(path, PolicyFile))
            return Policies().load(path)
        except SettingsError as error:
            message = str(error).replace(f"{path}: ", "").replace(f"{path}:", "Line ")
            raise Problem(400, "bad_policy", message.replace(folder + os.sep, "")) from None


def _check(document: Document) -> None:
    """Before the policy is loaded, since loading is what imports and reads."""
    for key, power in _FORBIDDEN.items():
        if document.values.get(key):
            raise document.error(key, f"a preview may not {power}")
    presets = Policies().names()
    if document.values.get("extends", presets[0]) not in presets:
        raise document.error("extends", f"a preview may extend only a preset: {', '.join(presets)}")


def policy_text(store: Store, record: Record) -> str:
    """The policy that a request was rewritten under, as YAML: its budget and what is not the default."""
    terms = store.terms(record.id)
    source = store.policy(terms.stints[-1].policy) if terms else None
    defaults = msgspec.json.decode(msgspec.json.encode(Policy()))
    changed = _differences(msgspec.json.decode(source), defaults) if source else {}
    omitted = [f"# `{key}` is left out: a preview cannot use it.\n" for key in _FORBIDDEN if key in changed]
    kept = {key: value for key, value in changed.items() if key not in (*_FORBIDDEN, "budget")}
    for rule in kept.get("rules", ()):
        rule.pop("when", None)  # It held, or the rule would not have been recorded.
    settings = {"budget": record.budget or "auto", **kept}
    return "".join(omitted) + yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


def _differences(value: Any, default: Any) -> Any:
    if isinstance(value, list):
        return [_differences(item, None) for item in value]
    if not isinstance(value, dict):
        return value
    usual = default or {}
    return {key: _differences(own, usual.get(key)) for key, own in value.items() if own != usual.get(key)}
