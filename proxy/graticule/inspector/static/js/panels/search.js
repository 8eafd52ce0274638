// The archived messages that match the search, by conversation.

import { h } from "../dom.js";
import { count, when, whole } from "../format.js";
import { card, conversationLink, dotted, excerpt, hint, linkButton, nothing, originalLink } from "../parts.js";
import { amended, link } from "../router.js";

export const matchesAPage = ({ conversation }) => (conversation ? 20 : 5);

export function matchesCard({ conversations, total, total_conversations: groups, next, query }) {
  if (!total) {
    const where = query.conversation ? "of this conversation " : "";
    return card("Messages", null, nothing(`No archived message ${where}has this text. A log that keeps no text has none to search.`));
  }
  const match = (latest) => ({ handle, excerpt: text, role, time }) => h(
    "li",
    originalLink(handle, excerpt(text), "mono.match"),
    hint(dotted(
      role,
      when(time),
      h("code", handle),
      latest && h("a", { href: link("request", latest, { open: handle }) }, "What the latest request has of it"),
    )),
  );
  const group = (own) => h(
    "section.matches",
    h(
      "header.row.apart",
      h("h3", conversationLink(own)),
      query.conversation || own.count === own.messages.length
        ? hint(matches(own.count))
        : h("a.small", { href: amended({ conversation: own.id, matches: "" }) }, `All ${matches(own.count)}`),
    ),
    h("ul.items.unbounded", own.messages.map(match(own.latest))),
  );
  const offset = Number(query.matches ?? 0);
  const pages = (next || offset > 0) && h(
    "nav.row",
    { "aria-label": "Pages of matches" },
    linkButton("Better", offset > 0 && amended({ matches: Math.max(0, offset - matchesAPage(query)) || "" })),
    linkButton("More", next && amended({ matches: next })),
  );
  const aside = h("div.row", hint(`${matches(total)} in ${count(groups, "conversation")}`), pages);
  return card("Messages", aside, conversations.map(group));
}

const matches = (n) => `${whole(n)} ${n === 1 ? "match" : "matches"}`;
