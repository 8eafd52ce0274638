// The whole prompt in the order in which the model read it, and the model's reply. Nothing is clipped.

import { h } from "../dom.js";
import { count, whatBecameOf } from "../format.js";
import { badge, card, hint, nothing } from "../parts.js";

const LABELS = { call: "call", thinking: "thinking", image: "image", file: "attachment", tool: "definition" };

function part({ kind, title, text, picture }) {
  return h(
    `div.part.${kind}-part`,
    (LABELS[kind] || title) && h("div.row.small", LABELS[kind] && badge(LABELS[kind]), title && h("b", title)),
    picture && h("img", { src: picture, alt: "An image in the prompt" }),
    text && h("pre", text),
  );
}

export function promptCard({ sections, record }) {
  const section = ({ role, parts }) => h("li", h("h3.muted", role), h("div", parts.map(part)));
  const title = record.shadow ? "The original, which shadow mode forwarded" : whatBecameOf(record);
  return card(title, hint(`${count(sections.length, "part")}, none of them clipped`), h("ol.prompt", sections.map(section)));
}

export function replyCard({ record, reply, has_text: hasText }) {
  if (!reply && !(hasText && record.status && record.status < 300)) return null;
  const content = reply?.length
    ? h("div.padded.reply", reply.map(part))
    : nothing(reply ? "It was empty." : "It was not kept. The next request's history has it.");
  return card("The model's reply", hint("as the upstream gave it"), content);
}
