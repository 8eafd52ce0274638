// Each original message on the left, and what the model got for it on the right.

import { h } from "../dom.js";
import { FATES, TIERS, count, whatBecameOf, whole } from "../format.js";
import { badge, card, hint, originalLink } from "../parts.js";

const CONTEXT = 3;
const UNFOLDED_AT_ONCE = 200;
const TONES = { kept: "good", shortened: "warn", digested: "accent", recalled: "accent", added: "cut", refused: "bad" };
const SENT = "The client sent";

/** The message at index `chosen` is marked, and never folded away. */
export function comparison({ record, messages: counted, has_text: hasText }, chosen) {
  const scaled = (tokens) => tokens && Math.round(tokens * record.ratio);
  const messages = counted.map((m) => ({ ...m, tokens_before: scaled(m.tokens_before), tokens_after: scaled(m.tokens_after) }));
  const [handles, forwarded] = [new Set(messages.map(({ handle }) => handle)), whatBecameOf(record)];
  const row = (message) => h(
    message.index === chosen ? "li.sides.chosen" : "li.sides",
    { tabindex: -1, "data-index": message.index },
    originalSide(message, hasText),
    forwardedSide(message, handles, forwarded),
  );
  const sent = messages.filter(({ index }) => index !== null);
  const title = (text, size, tokens) =>
    h("div", h("div.row.apart", h("h3", text), hint(`${count(size, "message")} · ${whole(tokens)} tokens`)));
  return card(
    "Messages",
    hint(hasText ? "Select a message to see which of its lines were forwarded." : "Their text was not kept."),
    h(
      "div.sides.titles",
      title(SENT, sent.length, record.tokens_before),
      title(forwarded, messages.filter(isForwarded).length, record.tokens_after),
    ),
    h("ol", runs(messages, chosen).map((run) => folded(run, row))),
  );
}

/** The index of the chosen message if it is on the screen, or else of the topmost, once the list has come that far. */
export function messageInView(element) {
  const top = element.querySelector(".titles")?.getBoundingClientRect();
  const isOnScreen = (row) => {
    const box = row.getBoundingClientRect();
    return box.bottom > top.height + 8 && box.top < innerHeight;
  };
  const rows = [...element.querySelectorAll("[data-index]")].filter(isOnScreen);
  return (rows.find((row) => row.matches(".chosen")) ?? (top?.top <= 1 ? rows[0] : null))?.dataset.index;
}

const isForwarded = ({ fate }) => ["kept", "shortened", "added"].includes(fate);

/** Neighbours that fared alike. Whatever was edited or recalled, and any tenured message, stands alone. */
function runs(messages, chosen) {
  const isNotable = ({ forwarded, tier, index, fate, was }) =>
    forwarded || tier === "gen-2" || index === chosen || fate === "recalled" || (was && was.fate !== "refused");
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
  const quoted = hidden.filter(({ fate }) => fate === "digested").length;
  const what = isForwarded(run[0]) ? "were forwarded" : `are not in their place${quoted ? `, ${whole(quoted)} of them quoted in the digest` : ""}`;
  const label = `Show ${whole(hidden.length)} more that ${what} (${whole(tokens)} tokens)`;
  const gap = h("li.folded", h("button.quiet", { type: "button", onclick: unfold }, label));
  return [...run.slice(0, lead).map(row), gap, ...run.slice(run.length - tail).map(row)];
}

function originalSide({ index, role, voice, tier, turn, handle, glimpse, original, tokens_before }, hasText) {
  if (index === null) return h("div.gone", { "data-side": SENT }, hint("Not in the original."));
  const speaker = role === "user" && voice === "output" ? "user (tool output)" : role;
  return h(
    `div.message.${tier}`,
    { "data-side": SENT },
    h(
      "div.row.small",
      h("b", speaker),
      h("span.muted", `#${index} · turn ${turn} · ${TIERS[tier]}`),
      h("span.muted.tokens", whole(tokens_before)),
    ),
    hasText ? originalLink(handle, glimpse || "(no text)", "mono.clip", index) : h("code.muted", handle),
    original?.includes("\n") && h("div.text", h("pre", original)),
  );
}

function forwardedSide(message, handles, side) {
  const { fate, stage, reason, forwarded, tokens_after, was } = message;
  const pieces = forwarded?.map(({ added, text }) => (added ? h("pre.added", linked(text, handles)) : h("pre", text)));
  return h(
    isForwarded(message) ? "div" : "div.gone",
    { "data-side": isForwarded(message) ? side : "Not forwarded in its place" },
    h(
      "div.row.small",
      badge(FATES[fate] ?? fate, TONES[fate]),
      forwarded && fate === "kept" && badge("with added text", "cut"),
      was && was.fate !== "refused" && badge(`in the log: ${was.fate === fate ? "other text" : FATES[was.fate]}`, "warn"),
      stage && h("b", stage),
      linesSent(message),
      tokens_after > 0 && h("span.muted.tokens", whole(tokens_after)),
    ),
    hint(reason ?? `a ${message.role} message that the proxy added`),
    pieces && h("div.text", pieces),
  );
}

function linesSent({ fate, lines, lines_sent: sent }) {
  if (!lines || fate === "kept" || fate === "refused") return null;
  const share = sent === lines && lines > 1 ? `all ${count(lines, "line")}` : `${whole(sent)} of ${count(lines, "line")}`;
  if (fate === "archived") return h("span", sent ? `${share} also in other text that was sent` : "no line sent");
  return h("span", sent || fate === "shortened" ? `${share} sent` : "only parts of lines sent");
}

/** The handles of this request's messages become links. Splitting on a group puts them at odd places. */
function linked(text, handles) {
  return text.split(/\b([0-9a-f]{10})\b/).map((part, i) => (i % 2 && handles.has(part) ? originalLink(part) : part));
}
