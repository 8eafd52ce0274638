"""Every setting of a policy, with its type, default and help. The reference is generated from here."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from graticule.core.governance import DeferralSettings, LoopSettings, Reminder, RoundSettings, Rule
from graticule.core.schema import Pattern, Settings, Share, Tokens, Turns, Weight, doc

Budget = Annotated[int, Meta(ge=256)] | Literal["auto"]
Kind = Literal[
    "diff", "html", "json", "listing", "log", "prose", "search", "source", "table", "tests", "traceback"
]


Holds = Literal["instructions", "mode", "answer", "feedback", "plan", "report", "nothing"]


class Pin(Settings, frozen=True):
    role: Annotated[Literal["user", "assistant", "tool"] | None, doc("Pin messages of this role.")] = None
    tool: Annotated[str | None, doc("Pin the output of tools whose name matches this glob.")] = None
    pattern: Annotated[Pattern | None, doc("Pin messages that contain this regular expression.")] = None

    def __post_init__(self) -> None:
        if self.role is None and self.tool is None and self.pattern is None:
            raise ValueError("a pin needs a role, a tool or a pattern")


class ToolSettings(Settings, frozen=True):
    reads: Annotated[str | None, doc("The argument that names a file which the tool shows.")] = None
    writes: Annotated[str | None, doc("The argument that names a file which it changes.")] = None
    removes: Annotated[str | None, doc("The argument that names a file which it deletes.")] = None
    runs: Annotated[str | None, doc("The argument that holds a shell command.")] = None
    holds: Annotated[
        Holds | None,
        doc("The open work that its call or result is. `feedback` is a request that the user types."),
    ] = None
    repeatable: Annotated[bool | None, doc("Whether calling it again does no harm, as with a search.")] = None
    ttl: Annotated[Turns | None, doc("Overrides `select.ttl`.")] = None
    expired: Annotated[Literal["extract", "signature"] | None, doc("Overrides `project.expired`.")] = None
    unread_tokens: Annotated[Tokens | None, doc("Overrides `project.unread_tokens`.")] = None
    kind: Annotated[Kind | None, doc("Read the output as this kind instead of detecting it.")] = None


class ClassifySettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: tiers follow roles and pins alone.")] = True
    user_output: Annotated[
        Literal["auto", "always", "never"], doc("Whether `user` replies to the model are tool output.")
    ] = "auto"
    output_patterns: Annotated[
        tuple[Pattern, ...], doc("A `user` message that matches one of these is tool output.")
    ] = ()
    client_tags: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^[\w:-]+$")], ...],
        doc("Names of further tags in which your client adds its own text to a user's message."),
    ] = ()
    rule_patterns: Annotated[
        tuple[Pattern, ...], doc("A human's sentence that matches one of these is a rule.")
    ] = ()
    rule_threshold: Annotated[
        Share, doc("How much a message must read like a rule or a correction to be tenured.")
    ] = 0.5
    tenured_share: Annotated[
        Annotated[float, Meta(ge=0, le=0.6)], doc("The share of the room for quoting the user's messages.")
    ] = 0.3


class SelectSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: the oldest exchanges leave, and no extracts are kept.")] = True
    eviction: Annotated[
        Literal["awe", "density", "oldest"],
        doc("How extracts compete: by AWE, by its score alone without the lists, or by age."),
    ] = "awe"
    raw_share: Annotated[
        Share, doc("Of what a collection keeps, the share for recent exchanges. The digest gets the rest.")
    ] = 0.3
    min_turns: Annotated[Turns, doc("Recent exchanges that stay beyond that share, if they fit.")] = 2
    ttl: Annotated[Turns, doc("Turns without use after which a collection distils an output.")] = 4
    widen: Annotated[
        Share, doc("What each re-read of an archived file adds to the raw window, as a share of it.")
    ] = 0.15
    open_share: Annotated[
        Annotated[float, Meta(ge=0, le=0.5)],
        doc(
            "The most of the room for what is in force or open: instructions, the plan, todos, jobs, reports."
        ),
    ] = 0.3
    loop_opening: Annotated[
        bool, doc("Keep the signed thinking that opened the current tool loop. Profiles turn this on.")
    ] = False


class TypeWeights(Settings, frozen=True):
    anchor: Annotated[Weight, doc("Pinned text that had to leave.")] = 1.0
    fact: Annotated[Weight, doc("What a human said.")] = 0.618
    action: Annotated[Weight, doc("The model's calls and code.")] = 0.618
    context: Annotated[Weight, doc("Tool output.")] = 0.382
    summary: Annotated[Weight, doc("A signature.")] = 0.236
    message: Annotated[Weight, doc("The model's prose.")] = 0.146


class Priors(Settings, frozen=True):
    tenured: Annotated[Weight, doc("Gen-2.")] = 50
    working: Annotated[Weight, doc("Gen-1.")] = 20
    ephemeral: Annotated[Weight, doc("Gen-0.")] = 5


class AweSettings(Settings, frozen=True):
    weights: Annotated[TypeWeights, doc("Attention by type of entry.")] = TypeWeights()
    priors: Annotated[Priors, doc("The score of an entry that has no estimate, by tier.")] = Priors()
    decay: Annotated[Share, doc("What a cycle without use multiplies attention by.")] = 0.618
    decay_floor: Annotated[Share, doc("The least that decay can reach.")] = 0.01
    cycle_turns: Annotated[Turns, doc("Turns in the first cycle without use.")] = 2
    cycle_growth: Annotated[Annotated[float, Meta(ge=1)], doc("How much longer each next cycle is.")] = 2
    use_bonus: Annotated[Weight, doc("What each use adds to attention, as a share of it.")] = 1.5
    goal_bonus: Annotated[
        Weight, doc("Added to the relevance of output that the latest request singles out.")
    ] = 3
    max_uses: Annotated[Tokens, doc("Uses that count.")] = 30
    epsilon: Annotated[Annotated[float, Meta(gt=0)], doc("Added to the noise in the score.")] = 1e-4
    min_score: Annotated[Weight, doc("What scores less is left out even if there is room.")] = 1
    initial_p: Annotated[Share, doc("T1's first target, as a share of the capacity.")] = 0.7


class ProjectSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: output is whole or extracted; no signatures and no index.")] = True
    expired: Annotated[Literal["extract", "signature"], doc("What stands in place of an expired output.")] = (
        "extract"
    )
    extract_tokens: Annotated[Tokens, doc("The size of that extract.")] = 120
    account_share: Annotated[Share, doc("The digest's share for the account of what was done.")] = 0.62
    index_share: Annotated[Share, doc("Its share for the names in omitted text. Extracts get the rest.")] = (
        0.2
    )
    unread_tokens: Annotated[
        Tokens, doc("Opt in to cutting output to this size before the model has read it. 0 is never.")
    ] = 0


class SimplifySettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: all content is cut as plain lines, whatever its kind.")] = True
    aggregate: Annotated[bool, doc("Fuse repeats, and let a file's newer view supersede the older.")] = True


class DisplaceSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: the rules and the goal are not restated at the end.")] = True
    every_tokens: Annotated[
        Tokens, doc("After a collection, restate them each time this much was added. 0 is never.")
    ] = 12_000
    max_tokens: Annotated[Tokens, doc("The largest restatement.")] = 300


class LayerSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: the digest holds only the rules and the user's words.")] = True
    reconnaissance: Annotated[bool, doc("List the files read and changed, and flag stale views.")] = True


class RecallSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Bring archived text back when a new message concerns it.")] = True
    share: Annotated[Share, doc("The largest note for a human's message, as a share of the room.")] = 0.3
    max_tokens: Annotated[Tokens, doc("The largest such note, whatever the room.")] = 1500
    ghost_tokens: Annotated[
        Tokens, doc("The largest note when the model quotes or names something archived. 0 is never.")
    ] = 6000
    tool: Annotated[bool, doc("Offer the model a tool that returns archived text, and answer it.")] = False
    page_tokens: Annotated[Annotated[int, Meta(ge=200)], doc("The largest answer of that tool.")] = 2000


class ClaimSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Have the digest say which statements a later one has replaced.")] = False


class BriefSettings(Settings, frozen=True):
    enabled: Annotated[bool, doc("Ask the conversation's own model, with the caller's key.")] = True
    max_tokens: Annotated[
        Annotated[int, Meta(ge=20)], doc("The largest brief. It never takes over 15% of the room.")
    ] = 2500
    at: Annotated[
        Annotated[float, Meta(ge=0.3, le=0.95)],
        doc("How full the view is when one is asked for. Large turns bring that forward."),
    ] = 0.75


class MemorySettings(Settings, frozen=True):
    max_tokens: Annotated[Tokens, doc("The most that one message draws in of facts.")] = 600
    promote: Annotated[
        tuple[Literal["rules", "facts"], ...],
        doc("Which of the user's `rules` and `facts` go into the scope."),
    ] = ()


class Plugin(Settings, frozen=True):
    shorthand: ClassVar = "use"

    use: Annotated[str, doc("`module:name` of a callable that takes the options and returns a stage.")]
    before: Annotated[
        Literal["select", "project", "simplify", "displace", "layer"], doc("The stage that it precedes.")
    ] = "select"
    options: Annotated[dict[str, Any], doc("Keyword arguments for the callable.")] = {}


class Policy(Settings, frozen=True):
    enabled: Annotated[bool, doc("Off: requests are logged and forwarded as they are, unbounded.")] = True
    budget: Annotated[Budget, doc("The most tokens to forward.")] = "auto"
    collect: Annotated[
        Turns | Literal["on_overflow"], doc("Also collect every so many turns, at the cost of the cache.")
    ] = "on_overflow"
    fill: Annotated[
        Annotated[float, Meta(ge=0.2, le=1)], doc("The share of the room at which the view counts as full.")
    ] = 1.0
    keep: Annotated[
        Annotated[float, Meta(ge=0.05, le=0.85)],
        doc("The share of the free room that a collection keeps; a tenth less under 5,000 tokens."),
    ] = 0.41
    scale: Annotated[
        Annotated[float, Meta(ge=0.1, le=4)],
        doc("Multiplies `keep`, the TTL and the sizes of extracts and notes together."),
    ] = 1.0
    stretch_summaries: Annotated[
        Literal["auto", "always", "never"],
        doc("When a request to summarise the conversation may fill the window; `auto` is under that budget."),
    ] = "auto"
    usage: Annotated[
        Literal["real", "original"], doc("The prompt size that clients are told: as forwarded, or as sent.")
    ] = "real"
    rules: Annotated[tuple[Rule, ...], doc("Standing rules, stated from the first request on.")] = ()
    pins: Annotated[tuple[Pin, ...], doc("Messages to keep whole. A pin's conditions must all hold.")] = ()
    tools: Annotated[dict[str, ToolSettings], doc("Overrides by tool name or glob; the first match.")] = {}
    classify: Annotated[ClassifySettings, doc("Sorts messages into tiers.")] = ClassifySettings()
    select: Annotated[SelectSettings, doc("Decides what stays and what is archived.")] = SelectSettings()
    awe: Annotated[AweSettings, doc("The constants of attention-weighted eviction.")] = AweSettings()
    project: Annotated[ProjectSettings, doc("Gives each item a resolution.")] = ProjectSettings()
    simplify: Annotated[SimplifySettings, doc("Shortens an item by its kind.")] = SimplifySettings()
    displace: Annotated[DisplaceSettings, doc("Restates the rules and the goal.")] = DisplaceSettings()
    layer: Annotated[LayerSettings, doc("Assembles the digest.")] = LayerSettings()
    recall: Annotated[RecallSettings, doc("Brings archived text back.")] = RecallSettings()
    rounds: Annotated[RoundSettings, doc("Limits the inner rounds of one request.")] = RoundSettings()
    reminders: Annotated[tuple[Reminder, ...], doc("Notes that come when a tool has not been called.")] = ()
    loops: Annotated[LoopSettings, doc("Notices an agent that goes in circles. Off unless named.")] = (
        LoopSettings(enabled=False)
    )
    claims: Annotated[ClaimSettings, doc("Tracks what contradicts what.")] = ClaimSettings()
    brief: Annotated[
        BriefSettings, doc("A handoff that the model writes for each collection. Off unless named.")
    ] = BriefSettings(enabled=False)
    defer_tools: Annotated[
        DeferralSettings, doc("Tool schemas only when they are needed. Off unless named.")
    ] = DeferralSettings(enabled=False)
    memory: Annotated[MemorySettings, doc("For requests that name a scope of memory.")] = MemorySettings()
    stages: Annotated[tuple[Plugin, ...], doc("Your own stages.")] = ()

    @property
    def waits_for_overflow(self) -> bool:
        """Whether a request within the budget leaves this policy nothing to do."""
        cuts_unread = self.project.unread_tokens or any(tool.unread_tokens for tool in self.tools.values())
        adds_notes = self.rules or self.reminders or self.loops.enabled
        return self.collect == "on_overflow" and self.fill == 1 and not adds_notes and not cuts_unread

    @property
    def rule_lines(self) -> list[str]:
        """The standing rules, as the model reads them."""
        return [f"- {rule.text}" for rule in self.rules]

    @property
    def withholds(self) -> bool:
        return any((rule.deny_call or rule.check_reply) and not rule.log_only for rule in self.rules)

    @property
    def takes_rounds(self) -> bool:
        return self.withholds or self.recall.tool or self.defer_tools.enabled

    def scaled(self) -> Policy:
        """This policy with `scale` worked into the settings that it moves."""
        scale, recall = self.scale, self.recall
        if scale == 1:
            return self
        return replace(
            self,
            scale=1.0,
            keep=min(0.85, max(0.05, self.keep * scale)),
            select=replace(self.select, ttl=max(1, round(self.select.ttl * scale))),
            project=replace(self.project, extract_tokens=round(self.project.extract_tokens * scale)),
            recall=replace(
                recall,
                share=min(1.0, recall.share * scale),
                max_tokens=round(recall.max_tokens * scale),
                ghost_tokens=round(recall.ghost_tokens * scale),
            ),
        )
