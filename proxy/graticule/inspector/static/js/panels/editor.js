// Edits the user's policy, and has the proxy rewrite this request under it.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { FATES, count, whole } from "../format.js";
import { hint, problem, prose } from "../parts.js";
import { amended } from "../router.js";

const EXAMPLES = ["scale: 0.5", "pins: [{tool: bash}]", "select: {ttl: 1}", "rules: [Never push.]"];
const LISTED = 12;

/** An edit, and its preview, go along to every request under the same policy, and outlive a reload. */
export function editor({ record, editor: offer }, onPreview) {
  const key = `graticule-edit ${record.policy}`;
  const draft = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  const isRefused = record.action === "refused";
  const text = h("textarea", { rows: 10, spellcheck: "false", "aria-label": "Policy, in YAML", oninput: keep }, draft.text ?? offer.text);
  const budget = h("input", { size: 9, value: draft.budget, placeholder: record.budget_setting ?? record.budget, oninput: keep });
  const status = h("div");
  let latest = null;

  function keep() {
    const own = text.value === offer.text ? undefined : text.value;
    sessionStorage.setItem(key, JSON.stringify({ text: own, budget: budget.value, previews: Boolean(latest) }));
  }

  async function preview() {
    fill(status, hint("Rewriting…"));
    const own = (latest = post(`requests/${record.id}/preview`, { policy: text.value, budget: budget.value }));
    keep();
    const [result, error] = await own.then((data) => [data], (failure) => [null, failure]);
    if (own !== latest || !text.isConnected) return;
    fill(status, error && problem(error));
    onPreview(result);
  }

  function reset() {
    [text.value, budget.value, latest] = [offer.text, "", null];
    sessionStorage.removeItem(key);
    fill(status);
    onPreview(null);
  }

  function download() {
    const href = URL.createObjectURL(new Blob([text.value], { type: "application/yaml" }));
    h("a", { href, download: offer.file }).click();
    URL.revokeObjectURL(href);
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target === budget)) preview();
  }

  if (draft.previews) preview();
  const button = (label, onclick, classes = "") => h(`button.${classes}`, { type: "button", onclick }, label);
  return h(
    "details.card",
    { open: (isRefused || draft.previews || draft.budget || draft.text !== undefined) ? "" : null },
    h("summary", h("h2", "Try another policy or budget"), hint("Nothing is sent upstream, and nothing is saved.")),
    h(
      "div.padded.editor",
      { onkeydown },
      h("div.stack", text, h("div.row", hint("For example:"), EXAMPLES.map((example) => h("code.example", example)))),
      h(
        "div.stack",
        offer.changed_since.length > 0 && h("p.notice", `This policy has changed since the request, in ${offer.changed_since.join(", ")}.`),
        h("div.row", h("label.row", "Preview at a budget of", budget), button("Preview", preview, "primary"), button("Reset", reset), hint("Ctrl+Enter")),
        status,
        h("div.row", button(`Download ${offer.file}`, download)),
        offer.advice.map((advice) => h("p.muted.small", prose(advice))),
        offer.applied && h("details.applied", h("summary", "The policy that applied, where it is not the default"), h("pre", offer.applied)),
      ),
    ),
  );
}

export function previewNotice({ record, messages, same, settings, differs_because: causes, warnings }, logged) {
  const changed = messages.filter(({ was }) => was);
  const change = ({ index, fate, was }) => h(
    "li",
    h("a", { href: amended({ message: index }) }, `#${index}`),
    was.fate === fate ? ` ${FATES[fate]}, other text` : ` ${FATES[was.fate]} → ${FATES[fate]}`,
  );
  const outcome = logged.action === "refused"
    ? `This would be forwarded, as ${count(record.tokens_after, "token")}.`
    : `This would forward ${count(record.tokens_after, "token")}, against ${whole(logged.tokens_after)} in the log.`;
  return h(
    "div.notice.stack.tight",
    { role: "status" },
    h("p", h("b", "Preview. "), same ? "The prompt is the same as in the log." : outcome),
    settings.length > 0 && h("p.small", `Changed settings: ${settings.join(", ")}.`),
    causes.map((cause) => h("p.small", `Unedited, it differs from the log because ${cause}.`)),
    changed.length > 0 && h(
      "ul.row.small.changes",
      h("li", `${count(changed.length, "message")} would fare otherwise:`),
      changed.slice(0, LISTED).map(change),
      changed.length > LISTED && h("li", "and more, marked below"),
    ),
    warnings.map((warning) => h("p.small", h("b.bad", "Warning: "), prose(warning))),
  );
}
