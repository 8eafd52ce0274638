// The frame that both charts share: axes, and a cursor that follows the pointer, a finger or the arrow keys.
// Marks are drawn in a box of `height` with one column for each request, which is labelled by its turn.

import { fill, h, svg } from "../dom.js";
import { compact, whole } from "../format.js";
import { here, remember } from "../place.js";

const MOVES = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
  PageUp: [0, -25], PageDown: [0, 25], Home: [-Infinity, 0], End: [Infinity, 0],
};
const HELP = "Point, touch or use the arrow keys to read it; click or press Enter to open the request.";
const REST_MS = 80;

/** Round values from 0 to at most `top`. */
export function ticks(top, about) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, top / about)));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= top / about);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, i) => i * step);
}

/** With `rows`, values run downward and the cursor picks a row too. `detail` loads more for one that rests. */
export function plot({ label, turns, height, rows = false, marks, describe, detail, href }) {
  const columns = turns.length;
  const y = (value) => (rows ? value + 0.5 : height - value);
  const levels = ticks(rows ? height - 1 : height, 5);
  const tick = (axis, share, text) => h(`span.tick.${axis}`, { "--at": `${100 * share}%` }, text);
  const crosshair = svg("path.cursor");
  const readout = h("footer.readout", { "aria-live": "polite" }, h("div", HELP));
  let [cursor, resting, isTouch] = [null, null, false];

  function move(column, row) {
    const within = (value, size) => Math.max(0, Math.min(size - 1, Math.floor(value)));
    const [last, next] = [cursor, { column: within(column, columns), row: within(row, height) }];
    if (last?.column === next.column && last?.row === next.row) return;
    cursor = next;
    const across = rows ? `M0 ${y(cursor.row)}H${columns}` : "";
    crosshair.setAttribute("d", `M${cursor.column + 0.5} 0V${height}${across}`);
    const more = detail && h("div.clip.mono");
    fill(readout, h("div", describe(cursor), " · ", h("a", { href: href(cursor), tabindex: -1 }, "Open")), more);
    remember({ cursor: { ...here().cursor, [label]: cursor } });
    clearTimeout(resting);
    if (more) resting = setTimeout(() => detail(next).then((text) => (more.textContent = text), () => {}), REST_MS);
  }

  function point(event) {
    const box = frame.getBoundingClientRect();
    move((columns * (event.clientX - box.left)) / box.width, (height * (event.clientY - box.top)) / box.height);
  }

  function press(event) {
    if (event.key === "Enter") location.hash = href(cursor);
    if (!MOVES[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [right, down] = MOVES[event.key].map((step) => step * (event.shiftKey ? 10 : 1));
    move(cursor.column + right, cursor.row + down);
  }

  const saved = here().cursor?.[label];
  if (saved) move(saved.column, saved.row);
  const frame = h(
    rows ? "div.plot.tall" : "div.plot",
    {
      tabindex: 0, role: "application", "aria-label": label, onpointermove: point, onkeydown: press,
      onfocus: () => cursor || move(columns, 0),
      onpointerdown(event) {
        isTouch = event.pointerType !== "mouse";
        point(event);
      },
      // A finger cannot hover, so a tap only reads, and the readout has the link.
      onclick: () => isTouch || (location.hash = href(cursor)),
    },
    svg(
      "svg",
      { viewBox: `0 0 ${columns} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path.grid", { d: levels.map((level) => `M0 ${y(level)}H${columns}`).join("") }),
      marks,
      crosshair,
    ),
    levels.map((level) => tick("y", y(level) / height, rows ? `#${level}` : compact(level))),
    ticks(columns - 1, 6).map((column) => tick("x", (column + 0.5) / columns, column ? whole(turns[column]) : `turn ${turns[0]}`)),
  );
  return [frame, readout];
}
