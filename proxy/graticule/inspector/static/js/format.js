// Numbers and times, as the page writes them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

export function percent(share) {
  const size = Math.abs(100 * share);
  return `${size >= 10 ? whole(size) : Number(size.toPrecision(2))}%`;
}

const cents = formatter({ style: "currency", currency: "USD" });
const fractions = formatter({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
export const dollars = (amount) => (amount && Math.abs(amount) < 0.1 ? fractions : cents)(Math.abs(amount));

export function when(seconds) {
  const date = new Date(1000 * seconds);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return date.toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

export const TIERS = { "gen-2": "tenured", "gen-1": "working", "gen-0": "ephemeral" };
export const FATES = {
  kept: "whole", shortened: "shortened", digested: "in the digest", recalled: "in a note", archived: "archived",
  refused: "not forwarded",
};
export const ZONES = {
  place: "in its place", digest: "in the digest", note: "in a note", tool: "in a tool's definition",
  thinking: "in the model's thinking", other: "in another field",
};

/** A heading for a forwarded prompt. Only one that was answered is known to have been read. */
export function whatBecameOf({ action, shadow, policy, status, error }) {
  if (action === "refused") return "Refused: nothing was forwarded";
  if (shadow || policy === "preview") return "The model would see";
  if (status === null) return "Forwarded, with no answer yet";
  if (status >= 300) return `Forwarded, but it failed with status ${status}`;
  return error ? "Forwarded, but the reply failed" : "The model saw";
}
