// The dialog that shows an archived message, whenever the hash has ?open=handle.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, when } from "../format.js";
import { dotted, hint, problem } from "../parts.js";
import { amended, current } from "../router.js";

const LINES_AT_ONCE = 2000;
const dialog = document.querySelector("dialog");

dialog.addEventListener("close", () => {
  if (!dialog.open && current().query.open) location.replace(amended({ open: "" }));
});
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

export async function showOriginal(handle) {
  if (!handle) return dialog.close();
  const content = await get(`messages/${encodeURIComponent(handle)}`).then(
    (message) => original(message),
    (error) => [header(handle), problem(error)],
  );
  if (current().query.open !== handle) return;
  fill(dialog, content);
  if (!dialog.open) dialog.showModal();
}

function header(handle, ...facts) {
  return h(
    "header.row.apart",
    h("div.row", h("h2", { id: "original-title" }, "Archived original"), hint(dotted(h("code", handle), ...facts))),
    h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
  );
}

function original({ handle, role, time, text }) {
  const lines = text.split("\n");
  return [
    header(handle, role, count(lines.length, "line"), `first seen ${when(time)}`),
    h("div.listing", { tabindex: 0, autofocus: "" }, listing(lines)),
  ];
}

function listing(lines) {
  const rest = lines.slice(LINES_AT_ONCE);
  const more = h("div.folded", h(
    "button.quiet",
    { type: "button", onclick: () => more.replaceWith(...listing(rest)) },
    `Show more of the remaining ${count(rest.length, "line")}`,
  ));
  return [...lines.slice(0, LINES_AT_ONCE).map((line) => h("pre", line)), ...(rest.length ? [more] : [])];
}
