// One conversation over time, and what the proxy carried at its latest request or a chosen one.

import { get } from "../api.js";
import { messageMap } from "../charts/map.js";
import { sizes } from "../charts/sizes.js";
import { h } from "../dom.js";
import { when, whole } from "../format.js";
import { briefsCard, collectionsCard, forksCard } from "../panels/history.js";
import { harmNotices, totalTiles } from "../panels/savings.js";
import { eventsCard, statePanels } from "../panels/state.js";
import { conversationLink, dotted, linkButton, prose, region, requestLink } from "../parts.js";
import { link } from "../router.js";

export function conversationView(id) {
  const element = h("div.stack");
  const history = region((data) => [
    heading(data),
    totalTiles(data.totals),
    data.warning && h("p.notice", prose(`Here ${data.warning}.`)),
    harmNotices(data.harm),
    sizes(data.requests),
    messageMap(data.requests, data.map),
    h("div.pair", collectionsCard(data), forksCard(data)),
  ]);
  const state = region((data) => data && [
    data.at && h("p.notice", `Below is the state at turn ${data.turn}, in request `, requestLink(data.at), ". ",
      h("a", { href: link("conversation", id) }, "Show the latest.")),
    statePanels(data),
  ], "Replaying the conversation for its rules and open work…");
  const interventions = region((data) => data && [briefsCard(data), eventsCard(
    "Interventions",
    data.interventions,
    "None. Withheld calls, retries, loop warnings, reminders and memory would be listed here.",
  )], null);

  async function load({ at }) {
    const loading = get(`conversations/${id}`);
    await history.show(loading);
    const data = await loading.catch(() => null);
    await interventions.show(data);
    if (!data) return state.show(null);
    // A refused request showed the model nothing.
    const latest = data.requests.findLast(({ action }) => action !== "refused") ?? data.requests.at(-1);
    const request = (element.dataset.request = at ?? latest.id);
    await state.show(get(`requests/${encodeURIComponent(request)}/state`).then((own) => ({ ...own, at })));
  }
  element.append(history.element, state.element, interventions.element);
  return { element, load };
}

function heading({ id, title, model, policy, requests, totals, origin }) {
  const [first, last] = [requests[0], requests.at(-1)];
  return h(
    "div.row.apart",
    h(
      "div.heading",
      h("nav.muted.small", h("a", { href: "#/" }, "Overview"), " / conversation ", h("code", id)),
      h("h1", title || `Conversation ${id}`),
      h("p.muted", dotted(
        model,
        `policy ${policy}`,
        `${when(first.time)} to ${when(last.time)}`,
        totals.requests > requests.length && `the charts show the latest ${whole(requests.length)} requests`,
      )),
      origin && h("p.muted", `A fork, at turn ${first.turn}, of `, conversationLink(origin)),
    ),
    h(
      "div.row",
      linkButton("All requests", link("", "", { conversation: id })),
      linkButton("Latest request", link("request", last.id)),
    ),
  );
}
