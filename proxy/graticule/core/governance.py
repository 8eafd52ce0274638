"""The settings by which a policy acts on replies, and interrupts. All of it is off until asked for."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from graticule.core.schema import Pattern, Positive, Settings, Tokens, Turns, doc


def names_tool(globs: str, name: str) -> bool:
    return any(fnmatchcase(name, glob.strip()) for glob in globs.split("|"))


class DeniedCall(Settings, frozen=True):
    shorthand: ClassVar = "tool"

    tool: Annotated[str, doc("A glob over the tool's name, or several between bars. The short form.")] = "*"
    arguments: Annotated[Pattern | None, doc("A regular expression over the decoded arguments.")] = None


class ReplyCheck(Settings, frozen=True):
    must_match: Annotated[Pattern | None, doc("A final reply must contain this regular expression.")] = None
    must_not_match: Annotated[Pattern | None, doc("A final reply must not.")] = None

    def __post_init__(self) -> None:
        if self.must_match is None and self.must_not_match is None:
            raise ValueError("a reply check needs `must_match` or `must_not_match`")


class Condition(Settings, frozen=True):
    model: Annotated[str, doc("A glob over the model's name.")] = "*"
    headers: Annotated[dict[str, str], doc("A glob for each request header. A missing header is empty.")] = {}

    def holds(self, model: str, header: Callable[[str], str | None]) -> bool:
        wanted = self.headers.items()
        return fnmatchcase(model, self.model) and all(
            fnmatchcase(header(k) or "", glob) for k, glob in wanted
        )


class Rule(Settings, frozen=True):
    shorthand: ClassVar = "text"

    text: Annotated[str, doc("The rule, as the model reads it. A plain string stands for this.")]
    deny_call: Annotated[DeniedCall | None, doc("Withhold the calls that break it, and ask again.")] = None
    check_reply: Annotated[
        ReplyCheck | None, doc("Withhold a final reply that breaks it, and ask again.")
    ] = None
    when: Annotated[Condition | None, doc("Only for these requests.")] = None
    log_only: Annotated[bool, doc("Log each breach, and withhold nothing.")] = False


class RoundSettings(Settings, frozen=True):
    retries: Annotated[
        Annotated[int, Meta(ge=0, le=10)], doc("How often a model that broke a rule is asked again.")
    ] = 2
    recalls: Annotated[
        Annotated[int, Meta(ge=1, le=20)], doc("How many rounds of the recall tool one request may take.")
    ] = 4
    loads: Annotated[
        Annotated[int, Meta(ge=1, le=20)], doc("How many rounds of loading tools one request may take.")
    ] = 6


class DeferralSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("List tools by name, and send a schema once the model needs it.")] = True
    pinned: Annotated[tuple[str, ...], doc("Globs for the tools that always stay whole.")] = ()
    words: Annotated[Tokens, doc("How many words of its description each tool has in the list.")] = 10
    min_saving: Annotated[Turns, doc("Tools stay as they are unless the list saves this many tokens.")] = 1000
    native: Annotated[
        Literal["auto", "always", "never"],
        doc("Whether to use the provider's own deferral; `auto` is where it is known to work."),
    ] = "auto"


class Reminder(Settings, frozen=True):
    text: Annotated[str, doc("The note, as the model reads it.")]
    tool: Annotated[str | None, doc("A glob. Calling such a tool starts the count again.")] = None
    turns: Annotated[Turns | None, doc("Due after this many of the model's turns.")] = None
    tokens: Annotated[Turns | None, doc("Due after this many tokens of history.")] = None
    seconds: Annotated[Positive | None, doc("Due after this long.")] = None

    def __post_init__(self) -> None:
        if self.turns is None and self.tokens is None and self.seconds is None:
            raise ValueError("a reminder needs `turns`, `tokens` or `seconds`")

    def is_met_by(self, tool: str) -> bool:
        return self.tool is not None and names_tool(self.tool, tool)


class LoopSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Fold repeated results, list the attempts and ask for the root cause.")] = (
        True
    )
    repeats: Annotated[Annotated[int, Meta(ge=2)], doc("How often an action or error must recur.")] = 3
    turns: Annotated[Turns, doc("Within how many turns.")] = 10

    def __post_init__(self) -> None:
        if self.repeats > self.turns:
            raise ValueError(f"{self.repeats} repeats cannot happen within {self.turns} turns; raise `turns`")
