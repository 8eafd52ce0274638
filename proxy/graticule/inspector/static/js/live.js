// Asks whether the log has changed, which is cheap, and only then has the view load again.

import { get, wasOutOfOrder } from "./api.js";

const INTERVAL_MS = 1500;
// A view that is slow to load rests this many times as long, so that watching never burdens the proxy.
const REST = 10;

export function watch(button, refresh) {
  let seen = null;
  let paused = false;
  const show = (state) => (button.textContent = button.dataset.state = paused ? "Paused" : state);

  async function check() {
    const { pulse } = await get("pulse");
    if (wasOutOfOrder() || pulse !== seen) await refresh();
    seen = pulse;
  }

  async function tick() {
    const started = performance.now();
    if (!paused && !document.hidden) await check().then(() => show("Live"), () => show("Offline"));
    setTimeout(tick, Math.max(INTERVAL_MS, REST * (performance.now() - started)));
  }

  button.addEventListener("click", () => {
    paused = !paused;
    show("Live");
  });
  setTimeout(tick, INTERVAL_MS);
  // Read before the first view loads, so that no change can fall between the two.
  return get("pulse").then(({ pulse }) => (seen = pulse), () => show("Offline"));
}
