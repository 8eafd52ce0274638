// The search box and the filters. They write to the hash, and are set from it.

import { get } from "../api.js";
import { h } from "../dom.js";
import { amended } from "../router.js";

const TYPING_MS = 250;
const PERIODS = { hour: 3600, day: 86_400, week: 604_800 };
const CHOICES = {
  model: [],
  action: ["untouched", "appended", "collected", "fallback", "refused", "brief"],
  outcome: ["ok", "failed", "pending", "shadow"],
  period: Object.keys(PERIODS),
};

/** The hash's parameters as the API takes them. */
export function selection({ q, conversation, model, action, outcome, period }) {
  return { q, conversation, model, action, outcome, since: PERIODS[period] && Date.now() / 1000 - PERIODS[period] };
}

export function filters() {
  const choose = (name, value) => location.replace(amended({ [name]: value, matches: "", requests: "", conversations: "" }));
  const option = (name, value) => h("option", { value }, name === "period" ? `last ${value}` : value);
  let typing = null;

  const search = h("input", {
    type: "search",
    placeholder: "Search message text, handles, ids and models",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => search.isConnected && choose("q", search.value.trim()), TYPING_MS);
    },
  });
  const menus = Object.fromEntries(Object.entries(CHOICES).map(([name, values]) => [name, h(
    "select",
    { "aria-label": name, onchange: (event) => choose(name, event.target.value) },
    h("option", { value: "" }, `Any ${name}`),
    values.map((value) => option(name, value)),
  )]));

  function offerModel(model) {
    if (![...menus.model.options].some(({ value }) => value === model)) menus.model.append(option("model", model));
  }

  function show(query) {
    if (document.activeElement !== search) search.value = query.q ?? "";
    offerModel(query.model ?? "");
    for (const [name, menu] of Object.entries(menus)) menu.value = query[name] ?? "";
    // The lists report a failure, and the menu can do without.
    return get("models").then(({ models }) => models.forEach(offerModel), () => {});
  }

  return { element: h("div.row.filters", { role: "search" }, search, Object.values(menus)), show };
}
