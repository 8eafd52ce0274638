// Pieces that several views share.

import { fill, h } from "./dom.js";
import { amended, link } from "./router.js";

const TONES = {
  collected: "cut", fallback: "warn", refused: "bad", shadow: "warn", warning: "warn", loss: "bad",
};

export const badge = (text, tone = TONES[text]) => h("span.badge", { "data-tone": tone }, text);
export const nothing = (...text) => h("p.nothing", text);
export const hint = (...text) => h("span.muted.small", text);
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, i) => (i ? [" · ", part] : [part]));

/** A log that keeps no text is a choice and no fault, so it is not shown as one. */
export const problem = (error) => h("p.notice", { role: error.code === "no_text" ? "status" : "alert" }, error.message);

export function card(title, aside, ...content) {
  return h("section.card", h("header.row.apart", h("h2", title), aside), content);
}

export function tile(label, figure, ...notes) {
  return h("dl.card.tile", h("dt", label), h("dd.figure", figure), h("dd.muted.small", notes));
}

export function legend(entries) {
  return h("ul.row.legend", entries.map(([key, label]) => h("li", h(`i.key.${key}`), label)));
}

/** A track that is filled between two shares. */
export function meter(from, to) {
  return h("span.meter", h("i", { "--from": `${100 * from}%`, "--to": `${100 * Math.min(1, to)}%` }));
}

/** What was forwarded within what was sent, on a scale that ends at `largest`. */
export function sizeBar({ tokens_before: before, tokens_after: after }, largest = before) {
  if (!before) return null;
  return h("span.sized", { "--to": `${(100 * before) / largest}%` }, meter(0, after / before));
}

/** Each column is [heading, classes, cell of an item]. */
export function table(columns, items) {
  const headings = columns.map(([heading, classes]) => h(`th.${classes}`, { scope: "col" }, heading));
  const rows = items.map((item) => h("tr", columns.map(([, classes, cell]) => h(`td.${classes}`, cell(item)))));
  return h("div.scrolls", h("table", h("thead", h("tr", headings)), h("tbody", rows)));
}

export function items(entries, render, otherwise) {
  return entries.length ? h("ul.items", entries.map((entry, i) => h("li", render(entry, i)))) : nothing(otherwise);
}

/** The server's sentences have settings between backticks. */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));
export const excerpt = ([before, match, after]) => [before, h("mark", match), after];

export function linkButton(text, href, shortcut, onclick = null) {
  if (!href) return h("span.button", text);
  return h("a.button", { href, onclick, "aria-keyshortcuts": shortcut, title: shortcut && `Shortcut: ${shortcut}` }, text);
}

export const requestLink = (id) => h("a.mono", { href: link("request", id) }, id);

export function conversationLink({ id, title }) {
  return h("a", { href: link("conversation", id) }, title || `Conversation ${id}`);
}

/** The `index` tells apart messages that are alike. */
export function originalLink(handle, text = handle, classes = "mono", index = "") {
  return h(`a.${classes}`, { href: amended({ open: handle, of: index }), title: "Open the original" }, text);
}

export function outcome({ action, status, shadow, parent, unbounded }) {
  return [
    badge(action),
    parent && action !== "brief" && badge("inner round", "accent"),
    shadow && badge("shadow"),
    unbounded && badge("unbounded", "bad"),
    status === null && badge("no answer yet", "accent"),
    status >= 300 && badge(`status ${status}`, "bad"),
  ];
}

/** A part of the page that loads by itself. It drops late answers, and redraws only for new data. */
export function region(render, waiting = "Loading…") {
  const element = h("div.stack", waiting && h("p.loading", waiting));
  let [latest, drawn] = [null, null];

  async function show(promise) {
    latest = promise;
    try {
      const data = await promise;
      if (latest !== promise) return;
      const fresh = JSON.stringify(data);
      if (fresh !== drawn) fill(element, render(data));
      drawn = fresh;
    } catch (error) {
      if (latest !== promise) return;
      fill(element, problem(error));
      drawn = null;
    }
  }
  return { element, show };
}
