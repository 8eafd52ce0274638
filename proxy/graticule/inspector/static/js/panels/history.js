// What happened in a conversation: its collections, its briefs, and the forks that left it.

import { h } from "../dom.js";
import { count, when, whole } from "../format.js";
import { badge, card, conversationLink, dotted, hint, items, prose, requestLink } from "../parts.js";
import { link } from "../router.js";

export function collectionsCard({ id, collections }) {
  const collection = ({ id: request, turn, time, action, tokens_before: before, tokens_after: after, digest, warnings }) => [
    h(
      "div.row",
      h("a", { href: link("request", request) }, `Turn ${turn}`),
      action === "fallback" && badge(action),
      h("span", `${whole(after)} of ${whole(before)} tokens`),
      hint(dotted(when(time), digest, h("a", { href: link("conversation", id, { at: request }) }, "state then"))),
    ),
    warnings.map((warning) => h("p.small", badge("warning"), " ", prose(warning))),
  ];
  const none = "None: nothing has had to leave.";
  return card("Collections", hint(count(collections.length, "collection")), items(collections, collection, none));
}

export function forksCard({ forks, total_forks: total }) {
  const fork = (own) => [conversationLink(own), hint(`has this history up to turn ${own.turn}`)];
  const about = hint(dotted(count(total, "fork"), total > forks.length && `the latest ${forks.length} shown`));
  return total > 0 && card("Forks", about, items(forks, fork));
}

export function briefsCard({ briefs }) {
  const brief = ({ id, parent, time, status, usage, error, outcome, text }) => [
    h(
      "div.row",
      status >= 300 && badge(`status ${status}`, "bad"),
      hint(dotted(when(time), outcome, requestLink(id), ["after request ", requestLink(parent)], usage && `${whole(usage.completion)} output tokens`, error)),
    ),
    text && h("details", h("summary.clip", text.slice(0, 200)), h("pre", text)),
  ];
  return briefs.length > 0 && card("Briefs", hint("each call for one, the latest first"), items(briefs.toReversed(), brief));
}
