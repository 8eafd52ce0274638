// What Back and reload must bring back of one entry of the history: how far it was scrolled, and the charts' cursor.

history.scrollRestoration = "manual";

let [key, place] = [null, {}];

export const here = () => place;

/** Takes up the entry that the history has just come to. Says whether it is a new one. */
export function arrive() {
  const isNew = !history.state?.key;
  if (isNew) history.replaceState({ key: `graticule-${Date.now()}-${Math.random()}` }, "");
  key = history.state.key;
  place = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  return isNew;
}

export function remember(facts) {
  Object.assign(place, facts);
  // The history moves on a moment before `hashchange` says so.
  if (history.state?.key === key) sessionStorage.setItem(key, JSON.stringify(place));
}

/** A view grows as its parts load, so this follows it until it is tall enough, or the reader takes over. */
export function scrollBack(element, loading) {
  const [top, own] = [place.top ?? 0, key];
  const reader = new AbortController();
  const growth = new ResizeObserver(() => (own === key ? scrollTo(0, top) : reader.abort()));
  reader.signal.onabort = () => growth.disconnect();
  for (const name of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(name, () => reader.abort(), { signal: reader.signal });
  }
  growth.observe(element);
  return loading.finally(() => {
    if (!reader.signal.aborted && own === key) scrollTo(0, top);
    reader.abort();
  });
}
