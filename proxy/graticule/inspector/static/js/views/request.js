// One request: the original beside what was forwarded, as it was logged or under an edited policy.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { count, percent, when, whole } from "../format.js";
import { comparison } from "../panels/comparison.js";
import { editor } from "../panels/editor.js";
import { makeup } from "../panels/makeup.js";
import { costTile, shadowNotice } from "../panels/savings.js";
import { eventsCard } from "../panels/state.js";
import { dotted, linkButton, outcome, problem, region, tile } from "../parts.js";
import { link } from "../router.js";

export function requestView(id) {
  const summary = region((data) => [heading(data), tiles(data), shadowNotice(data.totals.shadow)]);
  const [tools, rewrite] = [h("div"), h("div.stack")];
  const events = region((list) => list?.length > 0 && eventsCard("Events since the last collection", list), null);
  let drawn = null;

  // Messages never change, and drawing them again would lose an edit in progress and what was unfolded.
  function draw(data, chosen) {
    const show = (preview) => fill(
      rewrite,
      preview && previewNotice(preview.record, data.record),
      makeup(preview ?? data),
      comparison(preview ?? data, chosen),
    );
    fill(tools, data.has_text && editor(id, data.policy, show));
    show(null);
    const row = rewrite.querySelector(".chosen");
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block: "center" });
  }

  async function load({ message }) {
    const loading = get(`requests/${id}`);
    await summary.show(loading.then(({ messages, ...rest }) => rest));
    const data = await loading.catch(() => null);
    await events.show(data?.record.events ?? null);
    if (!data?.messages.length || drawn?.message === (message ?? "")) return;
    drawn = { message: message ?? "" };
    draw(data, message ? Number(message) : undefined);
  }
  return { element: h("div.stack", summary.element, tools, rewrite, events.element), load };
}

function heading({ record, previous, next }) {
  const { id, conversation, parent } = record;
  const to = (request) => request && link("request", request);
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
          record.model,
          record.policy && `policy ${record.policy}`,
          `${record.dialect} API`,
          when(record.time),
          parent && h("a", { href: to(parent) }, `a round of ${parent}`),
        )),
      ),
      h(
        "div.row",
        conversation && linkButton("Rules and lists here", link("conversation", conversation, { at: id })),
        linkButton("← Previous", to(previous), "["),
        linkButton("Next →", to(next), "]"),
      ),
    ),
    record.error && problem({ message: record.error }),
  ];
}

function tiles({ record, totals }) {
  const { tokens_before: before, tokens_after: after, budget, usage, status, timings_ms: timings } = record;
  if (!before) return null;
  const milliseconds = (value) => `${value < 10 ? value.toFixed(1) : whole(value)} ms`;
  return h(
    "div.tiles",
    tile(record.shadow ? "Would be forwarded" : "Tokens forwarded", whole(after), dotted(
      `${percent(after / before)} of ${whole(before)}`,
      `budget ${whole(budget)}`,
    )),
    costTile(totals.savings),
    tile("Upstream reported", usage ? whole(usage.prompt) : "no usage", dotted(
      usage && `${whole(usage.cached)} cached`,
      usage && `${whole(usage.completion)} output`,
      status && `status ${status}`,
    )),
    tile("Time to rewrite", milliseconds(timings.total ?? 0), dotted(
      "upstream" in timings && `upstream ${milliseconds(timings.upstream)}`,
    )),
  );
}

function previewNotice(preview, logged) {
  const warnings = preview.events.filter(({ kind }) => kind === "warning" || kind === "fallback");
  return h(
    "div.notice",
    { role: "status" },
    h("b", "Preview. "),
    `This policy would forward ${count(preview.tokens_after, "token")}, `,
    `against ${whole(logged.tokens_after)} in the log.`,
    warnings.map(({ stage, reason }) => h("p.small", `${stage}: ${reason}`)),
  );
}
