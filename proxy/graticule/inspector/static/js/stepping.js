// From one request to the next. The neighbours are known ahead, so a press need not wait for a request to load.

import { current, link } from "./router.js";

let sequence = [];
let waiting = {};
let reading = () => undefined;

/** `message` gives the index of the one that is being read, if any. */
export function follow(ids, message) {
  [sequence, reading] = [ids, message];
  const steps = waiting[current().id];
  waiting = {};
  if (steps) step(steps);
}

export function linkTo(id) {
  const { message, find, show } = current().query;
  return link("request", id, { message: reading() ?? message, find, show });
}

export function step(by) {
  const { id } = current();
  const at = sequence.indexOf(id);
  if (at < 0) {
    waiting = { [id]: (waiting[id] ?? 0) + by };
    return;
  }
  const to = Math.max(0, Math.min(sequence.length - 1, at + by));
  if (to !== at) location.hash = linkTo(sequence[to]);
}
