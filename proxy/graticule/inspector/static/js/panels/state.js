// What the proxy carried at one request: claims and the AWE lists. And what it did: events.

import { h } from "../dom.js";
import { count, percent, whole } from "../format.js";
import { badge, card, dotted, hint, items, nothing, originalLink, prose, requestLink } from "../parts.js";
import { accountCard, briefCard, openWorkCard, rulesCard } from "./standing.js";

const CLAIMS_SHOWN = 300;
const LISTS = { T1: "seen once", T2: "used again", B1: "ghosts of T1", B2: "ghosts of T2" };

export function statePanels({ turn, rules, open_work: open, account, brief, claims, awe }) {
  return [
    h("div.pair", rulesCard(rules, turn), openWorkCard(open)),
    briefCard(brief),
    h("div.pair", accountCard(account), claimsCard(claims)),
    aweCard(awe),
  ];
}

function claimsCard(claims) {
  const byId = new Map(claims.map((claim) => [claim.id, claim]));
  const holds = (id) => byId.get(id)?.replaced_by === null;
  const isDisputing = (claim) => holds(claim.id) && claim.disputes.some(holds);
  const disputing = claims.filter(isDisputing);
  const related = (verb, ids) =>
    ids.map((id) => byId.get(id)).filter(Boolean).map((other) =>
      hint(`${verb} “${other.quote}” (the ${other.source}, at turn ${other.turn})`),
    );
  const claim = (own) => [
    h(own.replaced_by === null ? "p" : "p.superseded", own.quote),
    h(
      "div.row",
      badge(own.type, "accent"),
      isDisputing(own) && badge("conflict", "bad"),
      own.replaced_by !== null && badge("replaced"),
      hint(dotted(own.type !== "rule" && own.subject, `the ${own.source}, at turn ${own.turn}`, originalLink(own.handle))),
    ),
    related("Replaces", own.replaces),
    related("Conflicts with, but cannot replace,", own.disputes),
  ];
  return card(
    "Claims and conflicts",
    hint(dotted(
      count(claims.length, "claim"),
      count(claims.flatMap((own) => [...own.replaces, ...own.disputes]).length, "conflict"),
      claims.length > CLAIMS_SHOWN && `${CLAIMS_SHOWN} shown`,
    )),
    items(
      [...disputing, ...claims.filter((own) => !isDisputing(own)).reverse()].slice(0, CLAIMS_SHOWN),
      claim,
      "No rules, decisions, facts or outcomes have been stated.",
    ),
  );
}

function aweCard(awe) {
  const title = "Attention-weighted eviction";
  if (!awe) return card(title, null, nothing("The lists fill at the first collection, if the policy evicts by AWE."));
  const entry = ({ glimpse, handle, turn, tokens, score }) => [
    originalLink(handle, glimpse, "mono.clip"),
    hint(dotted(`turn ${turn}`, count(tokens, "token"), score !== null && `score ${score.toFixed(1)}`)),
  ];
  const list = ({ name, count: size, tokens, entries }) => h(
    size ? "section.filled" : "section",
    h(
      "header",
      h("h3", name, " ", h("span.muted", LISTS[name])),
      hint(dotted(count(size, "extract"), `${whole(tokens)} tokens`, size > entries.length && `${entries.length} shown`)),
    ),
    size > 0 && items(entries, entry),
  );
  const target = awe.target !== null && `T1's target is ${percent(awe.target)} of the pool`;
  const about = hint(dotted(`the extracts that the digest draws on, as of turn ${awe.turn}`, target));
  return card(title, about, h("div.awe", awe.lists.map(list)));
}

export function eventsCard(title, events, otherwise) {
  const event = ({ turn, stage, kind, reason, request, times }) => h(
    "div.row",
    badge(kind),
    h("span", prose(reason)),
    hint(dotted(
      stage,
      `${times > 1 ? `${whole(times)} times from ` : ""}turn ${turn}`,
      request && requestLink(request),
    )),
  );
  return card(title, hint(count(events.length, "event")), items(events, event, otherwise));
}
