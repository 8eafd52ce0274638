// Each original message on the left, and what the model got for it on the right.

import { h } from "../dom.js";
import { FATES, TIERS, count, whole } from "../format.js";
import { badge, card, hint, originalLink } from "../parts.js";

const CONTEXT = 3;
const UNFOLDED_AT_ONCE = 200;
const TONES = { kept: "good", shortened: "warn", digested: "accent", added: "cut" };

/** The message at index `chosen` is marked, and never folded away. */
export function comparison({ record, messages, has_text: hasText }, chosen) {
  const handles = new Set(messages.map(({ handle }) => handle));
  const row = (message) => h(
    message.index === chosen ? "li.sides.chosen" : "li.sides",
    { tabindex: -1 },
    originalSide(message, hasText),
    forwardedSide(message, handles),
  );
  const sent = messages.filter(({ index }) => index !== null);
  const title = (text, size, tokens) =>
    h("div", h("div.row.apart", h("h3", text), hint(`${count(size, "message")} · ${whole(tokens)} tokens`)));
  const isReal = !record.shadow && record.policy !== "preview";
  return card(
    "Messages",
    hint(hasText ? "Select a message, or a handle in the digest, to open its original." : "Their text was not kept."),
    h(
      "div.sides.titles",
      title("The client sent", sent.length, record.tokens_before),
      title(isReal ? "The model saw" : "The model would see", messages.filter(isForwarded).length, record.tokens_after),
    ),
    h("ol", runs(messages, chosen).map((run) => folded(run, row))),
  );
}

const isForwarded = ({ fate }) => fate !== "archived" && fate !== "digested";

/** Neighbours that fared alike. Whatever was edited, and any tenured message, stands alone. */
function runs(messages, chosen) {
  const isNotable = (message) => message.forwarded || message.tier === "gen-2" || message.index === chosen;
  const kind = (message) => (isNotable(message) ? message : isForwarded(message));
  const found = [];
  messages.forEach((message, i) => {
    if (i && kind(messages[i - 1]) === kind(message)) found.at(-1).push(message);
    else found.push([message]);
  });
  return found;
}

function folded(run, row, lead = CONTEXT, tail = CONTEXT) {
  if (run.length <= lead + tail + 2) return run.map(row);
  const hidden = run.slice(lead, run.length - tail);
  const tokens = hidden.reduce((sum, message) => sum + message.tokens_before, 0);
  function unfold() {
    const rows = folded(hidden, row, UNFOLDED_AT_ONCE, 0);
    gap.replaceWith(...rows);
    rows[0].focus({ preventScroll: true });
  }
  const what = isForwarded(run[0]) ? "forwarded" : "left out";
  const label = `Show ${whole(hidden.length)} more that were ${what} (${whole(tokens)} tokens)`;
  const gap = h("li.folded", h("button.quiet", { type: "button", onclick: unfold }, label));
  return [...run.slice(0, lead).map(row), gap, ...run.slice(run.length - tail).map(row)];
}

function originalSide({ index, role, voice, tier, turn, handle, glimpse, original, tokens_before }, hasText) {
  if (index === null) return h("div.gone", hint("Not in the original."));
  const speaker = role === "user" && voice === "output" ? "user (tool output)" : role;
  return h(
    `div.message.${tier}`,
    h(
      "div.row.small",
      h("b", speaker),
      h("span.muted", `#${index} · turn ${turn} · ${TIERS[tier]}`),
      h("span.muted.tokens", whole(tokens_before)),
    ),
    hasText ? originalLink(handle, glimpse || "(no text)", "mono.clip") : h("code.muted", handle),
    original?.includes("\n") && h("div.text", h("pre", original)),
  );
}

function forwardedSide(message, handles) {
  const { fate, stage, reason, forwarded, tokens_after } = message;
  const pieces = forwarded?.map(({ added, text }) => (added ? h("pre.added", linked(text, handles)) : h("pre", text)));
  return h(
    isForwarded(message) ? "div" : "div.gone",
    h(
      "div.row.small",
      badge(FATES[fate] ?? fate, TONES[fate]),
      forwarded && fate === "kept" && badge("with added text", "cut"),
      stage && h("b", stage),
      tokens_after > 0 && h("span.muted.tokens", whole(tokens_after)),
    ),
    hint(reason ?? `a ${message.role} message that the proxy added`),
    pieces && h("div.text", pieces),
  );
}

/** The handles of this request's messages become links. Splitting on a group puts them at odd places. */
function linked(text, handles) {
  return text.split(/\b([0-9a-f]{10})\b/).map((part, i) => (i % 2 && handles.has(part) ? originalLink(part) : part));
}
