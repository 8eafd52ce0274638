// Tokens and money. A loss is called a loss, and an estimate an estimate.

import { h } from "../dom.js";
import { compact, count, dollars, percent, whole } from "../format.js";
import { badge, dotted, prose, tile } from "../parts.js";

const BASES = { reported: "from reported usage", mixed: "partly an estimate", estimated: "an estimate" };

export function totalTiles(totals) {
  const { requests, inner_rounds, briefs, failed, actions } = totals;
  const { collected = 0, untouched = 0, appended = 0, fallback = 0 } = actions;
  return [
    h(
      "div.tiles",
      tokensTile(totals.savings),
      costTile(totals.savings),
      tile("Requests", whole(requests), dotted(
        failed ? h("span.bad", `${whole(failed)} failed`) : "none failed",
        inner_rounds && count(inner_rounds, "inner round"),
        briefs && count(briefs, "brief"),
        totals.signs.unbounded_requests && h("span.bad", `${whole(totals.signs.unbounded_requests)} unbounded`),
      )),
      tile("Collections", whole(collected), dotted(
        `${whole(appended)} appended`,
        `${whole(untouched)} untouched`,
        fallback && h("span.bad", count(fallback, "fallback")),
      )),
    ),
    shadowNotice(totals.shadow),
  ];
}

function tokensTile(savings) {
  if (!savings) return tile("Input tokens saved", "0", "nothing was rewritten and answered");
  const { tokens_before: before, tokens_after: after } = savings;
  const share = before ? h("span.muted.small", ` ${percent(1 - after / before)}`) : null;
  return tile(
    after > before ? "Input tokens added" : "Input tokens saved",
    [h(after > before ? "span.bad" : "span", compact(Math.abs(before - after))), share],
    dotted(`${compact(before)} → ${compact(after)}`, BASES[savings.basis]),
  );
}

export function costTile(savings) {
  if (!savings) return tile("Input cost saved", "0", "shadow and failed requests save nothing");
  const { dollars: amount, cost_share: share, unpriced } = savings;
  const size = amount ?? share ?? 0;
  const figure = h(size < 0 ? "span.bad" : "span", amount === null ? percent(size) : dollars(amount));
  // With some models unpriced, the share covers more requests than the amount does.
  const beside = amount !== null && share !== null && !unpriced.length && ` ${percent(share)}`;
  return tile(
    size < 0 ? ["Input cost added ", badge("loss")] : "Input cost saved",
    [figure, h("span.muted.small", beside)],
    dotted(
      savings.caching ? "net of caching" : "no caching reported",
      BASES[savings.basis],
      unpriced.length && `no price for ${unpriced.length > 2 ? count(unpriced.length, "model") : unpriced.join(" or ")}`,
    ),
  );
}

/** For a cell of a table. */
export function costSaved(savings) {
  if (!savings) return h("span.muted", "none");
  const size = savings.dollars ?? savings.cost_share ?? 0;
  const amount = savings.dollars === null ? percent(size) : dollars(size);
  return [
    savings.basis !== "reported" && h("span.muted.small", "est. "),
    size < 0 ? h("span.bad", `${amount} loss`) : h(size ? "span.good" : "span.muted", amount),
  ];
}

export function harmNotices(harm) {
  const signs = harm.map(({ text }) => h("p", prose(`${text}.`)));
  return signs.length > 0 && h("div.notice", h("b", "Signs of harm"), signs);
}

export function shadowNotice(shadow) {
  if (!shadow) return null;
  const share = shadow.cost_share ?? 0;
  return h(
    "p.notice",
    "In shadow mode the original is forwarded, so nothing is saved. Rewriting would have sent ",
    `${compact(shadow.tokens_after)} tokens instead of ${compact(shadow.tokens_before)}, `,
    `and cost an estimated ${percent(share)} ${share < 0 ? "more" : "less"}.`,
  );
}
