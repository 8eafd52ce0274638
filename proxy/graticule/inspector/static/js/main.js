// Shows the view that the hash names. A view is {element, load(query)}, and `load` may be called again.

import { h } from "./dom.js";
import { watch } from "./live.js";
import { showOriginal } from "./panels/original.js";
import { arrive, here, remember, scrollBack } from "./place.js";
import { current } from "./router.js";
import { offerThemes } from "./theme.js";
import { conversationView } from "./views/conversation.js";
import { overview } from "./views/overview.js";
import { requestView } from "./views/request.js";

const VIEWS = new Map([["", overview], ["conversation", conversationView], ["request", requestView]]);
const main = document.querySelector("main");
let shown = {};
let loading = null;

function navigate() {
  const { view, id, query: { open, of, ...query } } = current();
  const [left, isNew] = [here(), arrive()];
  const isSameView = shown.view === view && shown.id === id;
  if (isSameView && isNew) remember({ top: scrollY, cursor: left.cursor, overlays: Boolean(open) && !shown.open });
  if (!isSameView) {
    const isFirst = !shown.element;
    shown = { view, id, ...(VIEWS.get(view) ?? missing)(id) };
    main.replaceChildren(shown.element);
    document.title = [view && `${view} ${id}`, "Graticule"].filter(Boolean).join(" · ");
    scrollTo(0, 0);
    if (!isFirst) main.focus({ preventScroll: true });
  }
  // Opening an original changes the hash too, but nothing behind the dialog.
  if (JSON.stringify(query) !== JSON.stringify(shown.query)) load((shown.query = query), !isNew && "top" in here());
  showOriginal((shown.open = open));
}

async function load(query, isReturn) {
  const own = Promise.resolve(shown.load(query));
  if (!isReturn) return;
  loading = own;
  await scrollBack(main, own);
  if (loading === own) loading = null;
}

function missing() {
  return { element: h("p.notice", "There is no such page. ", h("a", { href: "#/" }, "Go to the overview.")), load() {} };
}

addEventListener("scroll", () => loading || remember({ top: scrollY }));

addEventListener("keydown", (event) => {
  // On many keyboards a bracket takes AltGr, which Windows reports as Ctrl and Alt, or a Mac's Option.
  const isCommand = event.metaKey || (event.ctrlKey && !event.altKey);
  if (isCommand || event.target.closest("input, select, textarea, dialog")) return;
  const control = main.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (shown.keys?.[event.key]) shown.keys[event.key]();
  else if (control) control.focus();
  else return;
  event.preventDefault();
});

offerThemes(document.querySelector("#theme"));
await watch(document.querySelector("#live"), () => shown.load(shown.query));
addEventListener("hashchange", navigate);
navigate();
