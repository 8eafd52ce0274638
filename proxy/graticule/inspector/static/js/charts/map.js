// Every message (down) in every request (across), by tier and by how much of it was forwarded.

import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { FATES, TIERS, whole } from "../format.js";
import { card, legend } from "../parts.js";
import { link } from "../router.js";
import { plot } from "./plot.js";

export function messageMap(requests, { legend: letters, columns }) {
  const height = Math.max(1, ...columns.map(({ cells }) => cells.length));
  // A long conversation is sampled, and each sample stands for the requests up to the next.
  const sampleAt = (column) => columns.findLast(({ index }) => index <= column);
  const { refused, ...fates } = FATES;
  const title = `What ${requests.at(-1).shadow ? "would have become" : "became"} of each message`;

  const keys = h("div.row.legend", legend(Object.entries(TIERS)), "│", legend([...Object.entries(fates), ["unsent", "not yet written"]]));
  const sampling = columns.length < requests.length && h(
    "p.muted.small.padded.sampling",
    `Sampled: ${whole(columns.length)} of the ${whole(requests.length)} requests, collections first. Each stands for those up to the next.`,
  );
  return card(title, keys, sampling, plot({
    label: "What became of each message",
    turns: requests.map(({ turn }) => turn),
    height,
    rows: true,
    marks: Object.entries(outlines(columns, requests.length, height)).map(([letter, d]) =>
      svg(`path.cells.${letters[letter].tier}.${letters[letter].fate}`, { d }),
    ),
    describe({ column, row }) {
      const { index, cells } = sampleAt(column);
      const { tier, fate } = letters[cells[row]] ?? {};
      const what = tier ? `${TIERS[tier]}, ${FATES[fate]}` : "not yet written";
      return `Message #${row} at turn ${requests[index].turn}${index === column ? "" : ", the nearest sample"}: ${what}`;
    },
    async detail({ column, row }) {
      const { index, cells } = sampleAt(column);
      if (row >= cells.length) return "";
      const { role, turn, glimpse, handle } = await get(`requests/${requests[index].id}/messages/${row}`);
      return `${role}, turn ${turn}: ${glimpse ?? handle}`;
    },
    href: ({ column, row }) => link("request", requests[sampleAt(column).index].id, { message: row }),
  }));
}

/** One path for each letter. A message seldom changes, so its row is a few long rectangles. */
function outlines(columns, width, height) {
  const paths = {};
  const thickness = height <= 80 ? 0.86 : 1;
  for (let row = 0; row < height; row++) {
    let start = 0;
    columns.forEach(({ cells }, i) => {
      const [letter, next] = [cells[row], columns[i + 1]];
      if (next && next.cells[row] === letter) return;
      const end = next?.index ?? width;
      if (letter) paths[letter] = `${paths[letter] ?? ""}M${start} ${row}H${end}v${thickness}H${start}Z`;
      start = end;
    });
  }
  return paths;
}
