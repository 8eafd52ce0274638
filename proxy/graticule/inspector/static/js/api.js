// The JSON under api/. A failure is an Error whose message is fit to show.

let hasFailed = false;

export function url(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  // Not resolved against the page's own URL, which fetch refuses if it carries a password.
  return new URL(`api/${path}${query.size ? `?${query}` : ""}`, location.origin + location.pathname);
}

export const get = (path, parameters) => call(url(path, parameters));

export function post(path, value) {
  const headers = { "content-type": "application/json" };
  return call(url(path), { method: "POST", headers, body: JSON.stringify(value) });
}

/** Whether the proxy has been out of order since this was last asked, so that some view may show that. */
export function wasOutOfOrder() {
  const was = hasFailed;
  hasFailed = false;
  return was;
}

async function call(address, options) {
  const response = await fetch(address, options).catch(() => null);
  hasFailed ||= !response || response.status > 500;
  if (!response) throw new Error("The proxy does not answer. Is it still running?");
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error?.message ?? `The proxy answered ${response.status}.`), { code: error?.code });
}
