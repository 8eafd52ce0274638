// Shows the view that the hash names. A view is {element, load(query)}, and `load` may be called again.

import { h } from "./dom.js";
import { watch } from "./live.js";
import { showOriginal } from "./panels/original.js";
import { current } from "./router.js";
import { offerThemes } from "./theme.js";
import { conversationView } from "./views/conversation.js";
import { overview } from "./views/overview.js";
import { requestView } from "./views/request.js";

const VIEWS = new Map([["", overview], ["conversation", conversationView], ["request", requestView]]);
const main = document.querySelector("main");
let shown = {};

function navigate() {
  const { view, id, query: { open, ...query } } = current();
  if (shown.view !== view || shown.id !== id) {
    const isFirst = !shown.element;
    shown = { view, id, ...(VIEWS.get(view) ?? missing)(id) };
    main.replaceChildren(shown.element);
    document.title = [view && `${view} ${id}`, "Graticule"].filter(Boolean).join(" · ");
    scrollTo(0, 0);
    if (!isFirst) main.focus({ preventScroll: true });
  }
  // Opening an original changes the hash too, but nothing behind the dialog.
  if (JSON.stringify(query) !== JSON.stringify(shown.query)) shown.load((shown.query = query));
  showOriginal(open);
}

function missing() {
  return { element: h("p.notice", "There is no such page. ", h("a", { href: "#/" }, "Go to the overview.")), load() {} };
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea, dialog")) return;
  const control = main.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
});

offerThemes(document.querySelector("#theme"));
await watch(document.querySelector("#live"), () => shown.load(shown.query));
addEventListener("hashchange", navigate);
navigate();
