// What should still be before the model, and whether it is: rules, open work, the brief and the account.

import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { badge, card, dotted, hint, items, originalLink } from "../parts.js";

const ZONES = { visible: "in view", quoted: "quoted in the digest", restated: "restated in a note" };
const KINDS = {
  mode: "mode", todos: "todo list", place: "the shell's place", answer: "the user's answer", job: "running job",
  plan: "plan", referent: "what the request refers to", instructions: "instructions", skill: "skill", report: "report",
};

export function rulesCard(rules, turn) {
  const doubt = ({ kind, text, turn: at, handle }) => h(
    "p.small",
    badge(kind === "replaced" ? "replaced" : "doubt", "warn"),
    kind === "replaced" ? " by " : " it may have been changed by ",
    originalLink(handle, `“${text}”`, "quote"),
    ` at turn ${at}`,
  );
  const rule = (own) => [
    h(own.doubt?.kind === "replaced" ? "p.superseded" : "p.rule", own.text),
    h(
      "div.row",
      own.zones.length ? own.zones.map((zone) => badge(ZONES[zone], "good")) : badge("not in the prompt", "bad"),
      own.enforced && badge("enforced", "cut"),
      hint(own.source === "policy" ? "from the policy" : dotted(`the user, at turn ${own.turn}`, originalLink(own.handle))),
    ),
    own.doubt && doubt(own.doubt),
  ];
  const [firm, soft] = [rules.filter((own) => own.firm !== false), rules.filter((own) => own.firm === false)];
  return card(
    "Rules in force",
    hint(`every one stated up to turn ${turn}, and where it stands`),
    (firm.length > 0 || !soft.length) && items(firm, rule, "None. Rules come from the policy, and from what the user says along the way."),
    soft.length > 0 && h(
      "details.softer",
      { open: firm.length ? null : "" },
      h("summary", `${count(soft.length, "more statement")} that may be meant as a rule`),
      items(soft, rule),
    ),
  );
}

function sent({ lines, lines_sent: held }) {
  if (!lines) return null;
  if (held === lines) return badge("in the prompt", "good");
  return held ? badge(`${whole(held)} of ${count(lines, "line")} in the prompt`, "warn") : badge("not in the prompt", "bad");
}

export function openWorkCard(open) {
  const item = (own) => [
    h("div.row", h("b", KINDS[own.kind] ?? own.kind), sent(own), hint(dotted(own.title, `turn ${own.turn}`, originalLink(own.handle)))),
    h("div.text", h("pre", own.text)),
  ];
  const none = "None. A plan, a todo list, the user's answers, running jobs and loaded instructions would be listed here.";
  return card("Open work", hint("what the agent could not fetch again"), items(open, item, none));
}

export function briefCard(brief) {
  const about = brief && h("div.row", hint(`the model's own summary, up to turn ${brief.turn}`), sent(brief));
  return brief && card("The brief", about, h("pre.padded", brief.text));
}

export function accountCard(account) {
  const step = (own) => h(
    "div.step",
    h("div.row.small", originalLink(own.handle, `turn ${own.turn}`), h("code", own.head), sent(own)),
    own.text && h("pre.muted", own.text),
  );
  const task = (own, i) => h(
    "details",
    { open: i === account.length - 1 ? "" : null },
    h("summary.clip", h("b", `task/${own.task} `), own.request),
    own.steps.map(step),
  );
  const none = "It begins at the first collection, with the work that leaves then.";
  return card("The account", hint("what was done in the turns that have left"), items(account, task, none));
}
