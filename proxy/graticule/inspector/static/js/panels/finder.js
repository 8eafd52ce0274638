// Paste a line, and learn whether this request held it: where, and if not, when it left and why.

import { get } from "../api.js";
import { h } from "../dom.js";
import { FATES, ZONES } from "../format.js";
import { badge, dotted, excerpt, hint, originalLink, region } from "../parts.js";
import { amended, current, link } from "../router.js";

const CAUSES = {
  shortened: "its message was shortened, and other lines were kept",
  digested: "its message had to leave, and the digest had room only for other parts of it",
  recalled: "its message had to leave, and a note brought back only other parts of it",
  archived: "its message had to leave, and the digest had no room for it",
};

export function finder(id) {
  const input = h("input", {
    type: "search",
    maxlength: 4000,
    placeholder: "Paste a line to learn whether this request held it",
    "aria-label": "A line to look for",
    "aria-keyshortcuts": "/",
    oninput: () => input.value || ask(),
    onkeydown: (event) => event.key === "Enter" && ask(),
  });
  const ask = () => location.replace(amended({ find: input.value.trim() }));
  const answer = region((found) => found && verdict(found), null);
  let asked = null;

  function show(line) {
    if (line !== asked) input.value = (asked = line) || "";
    return answer.show(line ? get(`requests/${id}/find`, { q: line }).then((found) => ({ ...found, line })) : null);
  }
  const form = h("div.row.filters", { role: "search" }, input, h("button", { type: "button", onclick: ask }, "Find"));
  return { element: h("div.stack", form, answer.element), show };
}

const messageLink = (index) => h("a", { href: amended({ message: index, show: "" }) }, `message #${index}`);

function verdict({ held, places, sources, left, line }) {
  const place = ({ zone, message, excerpt: text }) => h(
    "li",
    h("div.row", badge(ZONES[zone], "good"), message !== null && hint(zone === "place" ? "" : "with ", messageLink(message))),
    h("pre", excerpt(text)),
  );
  const source = ({ message, handle, role, turn, fate }) => h(
    "li",
    h("div.small", dotted(
      ["The client sent it in ", messageLink(message)],
      `${role}, turn ${turn}`,
      ["digested", "recalled"].includes(fate) ? `other parts are ${FATES[fate]}` : FATES[fate],
      originalLink(handle, handle, "mono", message),
    )),
  );
  return h(
    "section.card.verdict",
    { role: "status" },
    h("header", held
      ? h("p", h("b.good", "Yes."), " This request held it.")
      : h("p", h("b.bad", "No. "), sources.length ? departure(left) : neverSent(line))),
    h("ul.items", held ? places.map(place) : sources.map(source)),
  );
}

function departure(left) {
  if (!left) return "The client sent it, but the proxy refused the request.";
  const { request, turn, last_held: last, source } = left;
  const at = (id, text) => h("a", { href: link("request", id, { find: current().query.find }) }, text);
  const why = `${CAUSES[source.fate] ?? "it was taken out of its message"} (${source.reason}).`;
  if (!last) return ["No request in the log held it. It was missing from ", at(request, `turn ${turn}`), ` on. Why: ${why}`];
  const cause = last.zones.every((zone) => zone === "note") ? "a note lasts only until the next collection." : why;
  return [
    "It left at ", at(request, `the collection of turn ${turn}`), ". ", at(last.request, "The request before"),
    ` had it ${last.zones.map((zone) => ZONES[zone]).join(" and ")}. Why: ${cause}`,
  ];
}

const neverSent = (line) => [
  "The client did not send these words in this request. It may have cleared or compacted them itself. ",
  h("a", { href: link("", "", { q: line.slice(0, 500) }) }, "Search the whole archive."),
];
