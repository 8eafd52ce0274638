// The JSON under api/. A failure is an Error whose message is fit to show.

export function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return call(query.size ? `${path}?${query}` : path);
}

export function post(path, value) {
  const headers = { "content-type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(value) });
}

async function call(path, options) {
  // Not resolved against the page's own URL, which fetch refuses if it carries a password.
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), options).catch(() => {
    throw new Error("The proxy does not answer. Is it still running?");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error?.message ?? `The proxy answered ${response.status}.`), { code: error?.code });
}
