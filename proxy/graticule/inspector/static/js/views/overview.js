// The whole log: what was saved, and the latest conversations and requests.

import { get } from "../api.js";
import { h } from "../dom.js";
import { compact, when, whole } from "../format.js";
import { filters, selection } from "../panels/filters.js";
import { costSaved, totalTiles } from "../panels/savings.js";
import { matchesAPage, matchesCard } from "../panels/search.js";
import { badge, card, linkButton, nothing, outcome, region, requestLink, sizeBar, table } from "../parts.js";
import { amended, link } from "../router.js";

export function overview() {
  const bar = filters();
  const totals = region((sums) => sums.requests + sums.inner_rounds > 0 && totalTiles(sums), "Adding up…");
  const matches = region((found) => found && matchesCard(found), null);
  const [conversations, requests] = [conversationsCard, requestsCard].map((render) => region(render, null));
  const scope = region(scopeNotice, null);
  const log = h("div.stack", [bar, scope, totals, matches, conversations, requests].map((part) => part.element));
  const empty = welcome();

  function load(query) {
    const chosen = selection(query);
    // Links carry the query along, so a region must redraw when that changes.
    const page = (path, limit) => get(path, { ...chosen, limit, before: query[path] }).then((p) => ({ ...p, query }));
    const search = { q: query.q, conversation: query.conversation, limit: matchesAPage(query), offset: query.matches };
    const latest = page("requests", 25);
    latest.then((found) => {
      log.hidden = !found.requests.length && !Object.keys(query).length;
      empty.hidden = !log.hidden;
    }, () => {});
    return Promise.all([
      requests.show(latest),
      conversations.show(page("conversations", 8)),
      totals.show(get("totals", chosen)),
      matches.show(query.q ? get("search", search).then((found) => ({ ...found, query })) : null),
      scope.show(query),
      bar.show(query),
    ]);
  }
  return { element: h("div", empty, log), load };
}

function scopeNotice({ conversation }) {
  const all = h("a", { href: amended({ conversation: "", matches: "" }) }, "Show all.");
  return conversation && h("p.notice", "Only conversation ", h("code", conversation), ". ", all);
}

function pager(name, { next, query }) {
  if (!next && !query[name]) return null;
  const to = (before) => amended({ [name]: before });
  return h("nav.row", { "aria-label": `Pages of ${name}` },
    linkButton("Newest", query[name] && to("")),
    linkButton("Older", next && to(next)),
  );
}

function conversationsCard(page) {
  const named = ({ id, title, forked_from: origin }) =>
    h("a.clip", { href: link("conversation", id) }, origin && [badge("fork"), " "], title || `Conversation ${id}`);
  const sizes = ({ totals }) => totals.savings ?? totals.shadow ?? { tokens_before: 0, tokens_after: 0 };
  const columns = [
    ["First request", "fills", named],
    ["Model", "optional.muted", (c) => c.model],
    ["Requests", "number.optional", (c) => whole(c.totals.requests)],
    ["Tokens", "number.optional", (c) => change(sizes(c), compact)],
    ["Forwarded", "optional.bars", (c) => sizeBar(sizes(c))],
    ["Signs of harm", "number.optional", (c) => harm(c.totals.signs)],
    ["Cost saved", "number", (c) => costSaved(c.totals.savings)],
    ["Active", "number.muted.optional", (c) => when(c.time)],
  ];
  const { conversations } = page;
  return conversations.length > 0 && card("Conversations", pager("conversations", page), table(columns, conversations));
}

function requestsCard(page) {
  const largest = Math.max(...page.requests.map((r) => r.tokens_before));
  const columns = [
    ["Request", "", (r) => requestLink(r.id)],
    ["Action", "badges", outcome],
    ["Conversation", "optional.muted", (r) => h("code", r.conversation)],
    ["Model", "optional.muted", (r) => r.model],
    ["Tokens", "number", (r) => change(r, whole)],
    ["Forwarded, of all that was sent", "optional.fills", (r) => sizeBar(r, largest)],
    ["Time", "number.muted.optional", (r) => when(r.time)],
  ];
  const content = page.requests.length ? table(columns, page.requests) : noMatch(page.query);
  return card("Requests", pager("requests", page), content);
}

function harm(signs) {
  const total = Object.values(signs).reduce((sum, n) => sum + n, 0);
  return total ? badge(whole(total), "warn") : h("span.muted", "none");
}

const change = ({ tokens_before: before, tokens_after: after }, format) =>
  [h("span.muted", `${format(before)} → `), format(after)];
const noMatch = ({ q }) =>
  nothing(q ? "No id or model matches. " : "None match. ", h("a", { href: "#/" }, "Clear the filters."));

function welcome() {
  const step = (title, ...lines) => h("div", h("h3", title), h("pre", lines.join("\n")));
  return h(
    "section.card.welcome.stack",
    { hidden: "" },
    h("h1", "No requests yet"),
    h("p.muted", "Each request through the proxy appears here, with what was forwarded and why."),
    step("Point a client at the proxy",
      `export OPENAI_BASE_URL=${location.origin}/v1`,
      `export ANTHROPIC_BASE_URL=${location.origin}`,
    ),
    step("Or send one request, with no key",
      `curl ${location.origin}/v1/chat/completions \\`,
      "  -H 'content-type: application/json' \\",
      `  -d '{"model": "echo", "messages": [{"role": "user", "content": "Hello"}]}'`,
    ),
    step("Or watch a scripted agent outgrow its budget",
      "graticule demo  # with the proxy's --data-dir, if you gave one",
    ),
  );
}
