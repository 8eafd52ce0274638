// What a prompt is made of before and after, and what that implies for attention.

import { h } from "../dom.js";
import { TIERS, percent, whole } from "../format.js";
import { badge, card, hint, legend, meter, originalLink, table } from "../parts.js";

export function makeup({ record, messages, attention }) {
  return attention && h("div.pair", tiersCard(messages, attention, record), attentionCard(attention));
}

const gauge = (label, bar, figure) => [h("span.muted", label), bar, h("span.number", figure)];

function tiersCard(messages, { before, after }, { ratio, tokens_before: sent, tokens_after: forwarded }) {
  const sum = (tier, size) => messages.reduce((total, m) => total + (m.tier === tier ? size(m) : 0), 0);
  const largest = Math.max(1, before.tenured + before.other, after.tenured + after.other);

  function strip(label, { tenured, other }, total, size) {
    const [working, ephemeral] = [sum("gen-1", size), sum("gen-0", size)];
    const parts = { "gen-2": tenured, "gen-1": working, "gen-0": ephemeral, added: other - working - ephemeral };
    const segments = Object.entries(parts).filter(([, tokens]) => tokens > 0).map(([name, tokens]) =>
      h(`i.${name}`, { "--tokens": tokens, title: `${TIERS[name] ?? name}: ${whole(tokens * ratio)} tokens` }),
    );
    const width = `${(100 * (tenured + other)) / largest}%`;
    return gauge(label, h("span.strip", { "--to": width }, segments), whole(total));
  }

  return card("Tokens by tier", null, h(
    "div.padded.stack",
    h(
      "div.gauges",
      strip("Before", before, sent, (m) => m.tokens_before),
      strip("After", after, forwarded, (m) => Math.min(m.tokens_before, m.tokens_after)),
    ),
    legend([...Object.entries(TIERS), ["added", "digest and notes"]]),
  ));
}

/** For a request that was refused. */
export function partsCard({ parts, record }) {
  if (!parts) return null;
  const sizes = parts.map(({ tokens }) => tokens);
  const columns = [
    ["Part", "muted.optional", ({ kind }) => kind],
    ["Which", "fills", ({ name, handle }) => (handle ? originalLink(handle, name, "clip") : h("span.clip", name))],
    ["", "bars.optional", ({ tokens }) => meter(0, tokens / Math.max(...sizes))],
    ["Tokens", "number", ({ tokens }) => whole(tokens)],
  ];
  return card("Its parts by size", hint(`${whole(record.tokens_before)} tokens in all`), table(columns, parts));
}

function attentionCard({ before, after, logit_gap: gap }) {
  const range = (label, { low, high }) => gauge(label, meter(low, high), `${percent(low)} to ${percent(high)}`);
  return card("Tenured share of attention", badge("a conditional bound, not a measurement"), h(
    "div.padded.stack",
    h("div.gauges", range("Before", before), range("After", after)),
    hint(`It holds if no token's attention logit is more than ${gap} above another's.`),
  ));
}
