// Edits a policy, and has the proxy rewrite this request under it.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { hint, problem } from "../parts.js";

export function editor(id, policy, onPreview) {
  const text = h("textarea", { rows: 8, spellcheck: "false", "aria-label": "Policy, in YAML", onkeydown }, policy);
  const status = h("div");
  let latest = null;

  async function preview() {
    fill(status, hint("Rewriting…"));
    const own = (latest = post(`requests/${id}/preview`, { policy: text.value }));
    const [result, error] = await own.then((data) => [data], (failure) => [null, failure]);
    if (own !== latest) return;
    fill(status, error && problem(error));
    onPreview(result);
  }

  function reset() {
    [text.value, latest] = [policy, null];
    fill(status);
    onPreview(null);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) preview();
  }

  const examples = ["scale: 0.5", "extends: strict", "select: {ttl: 1}", "rules: [Never push.]"];
  return h(
    "details.card",
    h("summary", h("h2", "Try another policy"), hint("Nothing is sent upstream, and nothing is saved.")),
    h("div.padded.editor", text, h(
      "div.stack",
      h("p.muted", "Edit the policy that applied, and replay the history under it from the first turn."),
      h("div.row", hint("For example:"), examples.map((example) => h("code.example", example))),
      h(
        "div.row",
        h("button.primary", { type: "button", onclick: preview }, "Preview"),
        h("button", { type: "button", onclick: reset }, "Reset"),
        hint("Ctrl+Enter"),
      ),
      status,
    )),
  );
}
