// The frame that both charts share: axes, and a cursor that follows the pointer or the arrow keys.
// Marks are drawn in a box of `columns` by `height`, one column for each request.

import { h, svg } from "../dom.js";
import { compact, whole } from "../format.js";

const MOVES = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
  PageUp: [0, -25], PageDown: [0, 25], Home: [-Infinity, 0], End: [Infinity, 0],
};
const HELP = "Point or use the arrow keys to read it; click or press Enter to open the request.";

/** Round values from 0 to at most `top`. */
export function ticks(top, about) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, top / about)));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= top / about);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, i) => i * step);
}

/** With `rows`, values run downward and the cursor picks a row too. `cursor` outlives a redraw. */
export function plot({ label, columns, height, rows = false, marks, cursor, describe, href }) {
  const y = (value) => (rows ? value + 0.5 : height - value);
  const levels = ticks(rows ? height - 1 : height, 5);
  const numbers = ticks(columns, 8).map((n) => n || 1).filter((n, i, all) => n !== all[i - 1]);
  const tick = (axis, share, text) => h(`span.tick.${axis}`, { "--at": `${100 * share}%` }, text);
  const crosshair = svg("path.cursor");
  const readout = h("footer.readout", { "aria-live": "polite" }, HELP);

  function move(column, row) {
    const within = (value, size) => Math.max(0, Math.min(size - 1, Math.floor(value)));
    Object.assign(cursor, { column: within(column, columns), row: within(row, height) });
    const across = rows ? `M0 ${y(cursor.row)}H${columns}` : "";
    crosshair.setAttribute("d", `M${cursor.column + 0.5} 0V${height}${across}`);
    readout.textContent = describe(cursor);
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

  function leave() {
    crosshair.removeAttribute("d");
    readout.textContent = HELP;
  }

  const frame = h(
    rows ? "div.plot.tall" : "div.plot",
    {
      tabindex: 0, role: "application", "aria-label": label,
      onpointermove: point, onpointerleave: leave, onblur: leave, onkeydown: press,
      onfocus: () => move(cursor.column ?? columns, cursor.row ?? 0),
      onclick(event) {
        point(event);
        location.hash = href(cursor);
      },
    },
    svg(
      "svg",
      { viewBox: `0 0 ${columns} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path.grid", { d: levels.map((level) => `M0 ${y(level)}H${columns}`).join("") }),
      marks,
      crosshair,
    ),
    levels.map((level) => tick("y", y(level) / height, rows ? `#${level}` : compact(level))),
    numbers.map((number) => tick("x", (number - 0.5) / columns, whole(number))),
  );
  return [frame, readout];
}
