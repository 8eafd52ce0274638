// One conversation over time, and what the proxy carried at its latest request or a chosen one.

import { get } from "../api.js";
import { messageMap } from "../charts/map.js";
import { sizes } from "../charts/sizes.js";
import { h } from "../dom.js";
import { when, whole } from "../format.js";
import { totalTiles } from "../panels/savings.js";
import { eventsCard, statePanels } from "../panels/state.js";
import { dotted, linkButton, region, requestLink } from "../parts.js";
import { link } from "../router.js";

export function conversationView(id) {
  const cursor = {};
  const history = region(({ data, at }) => [
    heading(data),
    totalTiles(data.totals),
    sizes(data.requests, cursor),
    messageMap(data.requests, data.map, cursor),
    at && h("p.notice", "Below is the state at request ", requestLink(at), ". ",
      h("a", { href: link("conversation", id) }, "Show the latest.")),
  ]);
  const state = region((data) => data && statePanels(data), "Replaying the conversation for its rules and lists…");
  const interventions = region((data) => data && eventsCard(
    "Interventions",
    data.interventions,
    "None. Withheld calls, retries, loop warnings, reminders and memory would be listed here.",
  ), null);

  async function load({ at }) {
    const loading = get(`conversations/${id}`);
    await history.show(loading.then((data) => ({ data, at })));
    const data = await loading.catch(() => null);
    await interventions.show(data);
    await state.show(data && get(`requests/${encodeURIComponent(at ?? data.requests.at(-1).id)}/state`));
  }
  return { element: h("div.stack", history.element, state.element, interventions.element), load };
}

function heading({ id, title, model, policy, requests, totals }) {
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
    ),
    h(
      "div.row",
      linkButton("All requests", link("", "", { conversation: id })),
      linkButton("Latest request", link("request", last.id)),
    ),
  );
}
