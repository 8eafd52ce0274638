// The dialog that shows an archived message, whenever the hash has ?open=handle. Over a request, it marks what was sent.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, when, whole } from "../format.js";
import { dotted, hint, legend, problem } from "../parts.js";
import { here } from "../place.js";
import { amended, current } from "../router.js";

const BLOCK = 500;
const SENT = { here: "forwarded", elsewhere: "the same line is elsewhere in the prompt", no: "not forwarded" };
const dialog = document.querySelector("dialog");

dialog.addEventListener("close", () => {
  if (dialog.open || !current().query.open) return;
  // Opening it added an entry to the history, unless the reader came by a link from outside.
  if (here().overlays) history.back();
  else location.replace(amended({}));
});
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
dialog.addEventListener("keydown", (event) => {
  if (event.key === "a" && (event.ctrlKey || event.metaKey) && selectAll()) event.preventDefault();
});

export async function showOriginal(handle) {
  if (!handle) return dialog.close();
  const { view, id, query } = current();
  const request = view === "request" ? id : (query.at ?? document.querySelector("[data-request]")?.dataset.request);
  const path = request ? `requests/${encodeURIComponent(request)}/originals` : "messages";
  const content = await get(`${path}/${encodeURIComponent(handle)}`, { message: request && query.of }).then(
    (message) => original(message, request, query.find ?? query.q),
    (error) => [header(handle), problem(error)],
  );
  if (current().query.open !== handle) return;
  fill(dialog, content);
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".sought")?.scrollIntoView({ block: "center" });
}

function selectAll() {
  const listing = dialog.querySelector(".listing");
  if (listing) getSelection().selectAllChildren(listing);
  return listing;
}

function header(handle, facts = [], ...buttons) {
  return h(
    "header.row.apart",
    h("div.row", h("h2", { id: "original-title" }, "Archived original"), hint(dotted(h("code", handle), ...facts))),
    h("div.row", buttons, h("button", { type: "button", onclick: () => dialog.close() }, "Close")),
  );
}

function original({ handle, role, time, text, lines: marked }, request, words) {
  const lines = marked ?? text.split("\n").map((own) => ({ text: own, spans: [] }));
  const sought = words ? lines.findIndex((line) => line.text.toLowerCase().includes(words.toLowerCase())) : -1;
  const blocks = Array.from({ length: Math.ceil(lines.length / BLOCK) }, (_, n) => h(
    "pre",
    lines.slice(n * BLOCK, (n + 1) * BLOCK).map((own, i) => line(own, n * BLOCK + i, lines.length, sought)),
  ));

  // Only a page on localhost or HTTPS has the clipboard.
  async function copy({ target }) {
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = isCopied ? "Copied" : selectAll() && "Selected: press Ctrl+C";
  }
  const facts = [role, count(lines.length, "line"), `first seen ${when(time)}`];
  return [
    header(handle, facts, h("button", { type: "button", onclick: copy }, "Copy all")),
    marked && tally(marked, request),
    h("div.listing", { tabindex: 0, autofocus: "" }, blocks),
  ];
}

/** Each ends in its own line feed, so that a selection is the text itself. */
function line({ text, sent, spans }, index, total, sought) {
  const characters = spans.length ? [...text] : [];
  let at = 0;
  const pieces = spans.flatMap(([start, stop]) => {
    const before = characters.slice(at, start).join("");
    at = stop;
    return [before, h("mark", characters.slice(start, stop).join(""))];
  });
  return h(
    index === sought ? "span.sought" : "span",
    { "data-line": index + 1, "data-sent": sent },
    spans.length ? [pieces, characters.slice(at).join("")] : text,
    index < total - 1 && "\n",
  );
}

function tally(lines, request) {
  const having = (...states) => lines.filter(({ sent }) => states.includes(sent)).length;
  const partly = having("partly");
  return h(
    "div.row.apart.tally",
    hint(
      `Request ${request} held ${whole(having("here", "elsewhere"))} of its `,
      count(having("here", "elsewhere", "partly", "no"), "line"),
      partly ? ` of text, and parts of ${whole(partly)} more.` : " of text.",
    ),
    legend(Object.entries(SENT).map(([name, label]) => [`sent-${name}`, label])),
  );
}
