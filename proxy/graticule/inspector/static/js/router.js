// All that chooses what is shown lives in the hash, as #/view/id?name=value, so every view is a link.

export function current() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view, id = ""] = path.split("/");
  return { view, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(view, id, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0));
  return `#/${view ? `${view}/${id}` : ""}${given.size ? `?${given}` : ""}`;
}

/** This view, with some parameters changed. An empty one is removed, and an open original is closed. */
export function amended(changes) {
  const { view, id, query } = current();
  return link(view, id, { ...query, open: "", of: "", ...changes });
}
