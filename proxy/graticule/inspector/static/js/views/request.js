// One request: the original beside what was forwarded, as it was logged or under an edited policy.

import { get, url } from "../api.js";
import { fill, h } from "../dom.js";
import { count, percent, when, whole } from "../format.js";
import { comparison, messageInView } from "../panels/comparison.js";
import { editor, previewNotice } from "../panels/editor.js";
import { finder } from "../panels/finder.js";
import { makeup, partsCard } from "../panels/makeup.js";
import { promptCard, replyCard } from "../panels/prompt.js";
import { costTile, harmNotices, shadowNotice } from "../panels/savings.js";
import { eventsCard } from "../panels/state.js";
import { dotted, hint, linkButton, outcome, problem, region, tile } from "../parts.js";
import { here } from "../place.js";
import { amended, current, link } from "../router.js";
import { follow, linkTo, step } from "../stepping.js";

export function requestView(id) {
  const summary = region((data) => [
    heading(data), tiles(data), shadowNotice(data.totals.shadow), harmNotices(data.harm), partsCard(data),
  ]);
  const [tools, tabs, rewrite] = [h("div.stack"), h("div"), h("div.stack")];
  const prompt = region((data) => data && promptCard(data), null);
  const after = region((data) => data && [
    replyCard(data),
    data.record.events.length > 0 && eventsCard("Events since the last collection", data.record.events),
  ], null);
  const search = finder(id);
  let [logged, preview, drawn] = [null, null, null];

  // Messages never change, and drawing them again would lose what was unfolded.
  function draw() {
    const { message, show } = current().query;
    const key = JSON.stringify([message, show, logged.record.status]);
    if (drawn?.key === key && drawn.preview === preview) return;
    const isMove = drawn ? drawn.message !== message : !("top" in here());
    drawn = { key, preview, message };
    fill(tabs, logged.has_text && bodyTabs(logged.record, show));
    fill(rewrite, (show !== "prompt" || logged.record.action === "refused") && [
      preview && previewNotice(preview, logged.record),
      makeup(preview ?? logged),
      comparison(preview ?? logged, message ? Number(message) : undefined),
    ]);
    const row = isMove && rewrite.querySelector(".chosen");
    if (!row) return;
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "start" });
  }

  function onPreview(result) {
    preview = result;
    if (result && current().query.show) location.replace(amended({ show: "" }));
    draw();
  }

  async function load({ find, show }) {
    const loading = get(`requests/${id}`);
    await summary.show(loading.then(({ messages, ...rest }) => rest));
    const data = await loading.catch(() => null);
    if (!data || current().id !== id) return;
    follow(data.sequence, () => messageInView(rewrite));
    const isFirst = !logged;
    logged = data;
    if (isFirst && data.has_text) fill(tools, search.element, editor(data, onPreview));
    await search.show(data.has_text && find);
    if (data.messages.length) draw();
    // The call for a brief has no original to stand beside.
    const isWhole = data.record.action === "brief" || (show === "prompt" && data.record.action !== "refused");
    await prompt.show(isWhole ? get(`requests/${id}/prompt`).then((own) => ({ ...own, record: data.record })) : null);
    await after.show({ record: data.record, reply: data.reply, has_text: data.has_text });
  }

  return {
    element: h("div.stack", summary.element, tools, tabs, rewrite, prompt.element, after.element),
    keys: { "[": () => step(-1), "]": () => step(1) },
    load,
  };
}

function heading({ record, turn, previous, next, offshoots }) {
  const { id, conversation, parent, action } = record;
  const stepper = (text, request, shortcut, by) => linkButton(text, request && linkTo(request), shortcut, (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    step(by);
  });
  const named = (own, text) => h("a", { href: link("request", own) }, text);
  return [
    h(
      "div.row.apart",
      h(
        "div.heading",
        h("nav.muted.small", h("a", { href: "#/" }, "Overview"), conversation && [
          " / ", h("a", { href: link("conversation", conversation) }, `conversation ${conversation}`),
        ]),
        h("div.row", h("h1", `Request ${id}`), outcome(record)),
        h("p.muted", dotted(
          turn !== null && `turn ${turn}`,
          record.model,
          record.policy && `policy ${record.policy}`,
          `${record.dialect} API`,
          when(record.time),
          parent && named(parent, `${action === "brief" ? "a brief for" : "a round of"} ${parent}`),
          ...offshoots.map((own) => named(own.id, own.action === "brief" ? "its brief" : "an inner round")),
        )),
      ),
      h(
        "div.row",
        conversation && linkButton("Rules and open work here", link("conversation", conversation, { at: action === "brief" ? parent : id })),
        h("div.row", stepper("← Previous", previous, "[", -1), stepper("Next →", next, "]", 1)),
      ),
    ),
    record.error && problem({ message: record.error }),
    record.unbounded && h("p.notice", `Not bounded: ${record.unbounded}.`),
  ];
}

function tiles({ record, totals }) {
  const { tokens_before: before, tokens_after: after, budget, usage, status, ratio, timings_ms: timings } = record;
  if (record.action === "refused" || !(before || after)) return null;
  const milliseconds = (value) => `${value < 10 ? value.toFixed(1) : whole(value)} ms`;
  return [
    h(
      "div.tiles",
      tile(record.shadow ? "Would be forwarded" : "Tokens forwarded", whole(after), dotted(
        before && `${percent(after / before)} of ${whole(before)}`,
        budget && `budget ${whole(budget)}`,
        "estimated before sending",
      )),
      costTile(totals.savings),
      tile("Upstream counted", usage ? whole(usage.prompt) : "no usage", dotted(
        usage && `${whole(usage.cached)} cached`,
        usage && `${whole(usage.completion)} output`,
        status && `status ${status}`,
      )),
      tile("Time to rewrite", milliseconds(timings.total ?? 0), dotted(
        "upstream" in timings && `upstream ${milliseconds(timings.upstream)}`,
      )),
    ),
    ratio !== 1 && h("p", hint(
      `This model counts about ${ratio} tokens for each of Graticule's own, and every size here is scaled by that.`,
    )),
  ];
}

function bodyTabs({ id, action }, show) {
  const tab = (text, name) =>
    h("a.button", { href: amended({ show: name }), "aria-current": (show ?? "") === name && "page" }, text);
  const raw = (text, side) => h("a", { href: url(`requests/${id}/body`, { side }), download: "" }, text);
  const wasSent = action !== "refused";
  return h(
    "div.row.apart",
    h("nav.row.tabs", wasSent && [tab("Side by side", ""), tab("The whole prompt", "prompt")]),
    hint("Download the JSON ", dotted(wasSent && raw("as forwarded", "forwarded"), raw("as the client sent it", "original"))),
  );
}
