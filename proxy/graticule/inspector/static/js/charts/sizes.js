// The size of the history against the size of what was forwarded, request by request.

import { svg } from "../dom.js";
import { when, whole } from "../format.js";
import { card, legend } from "../parts.js";
import { link } from "../router.js";
import { plot } from "./plot.js";

const isCollection = ({ action }) => action === "collected" || action === "fallback";

export function sizes(requests) {
  const largest = Math.max(1, ...requests.map((r) => Math.max(r.tokens_before, r.tokens_after)));
  const budget = Math.max(...requests.map((r) => r.budget));
  // A budget far above a short conversation would flatten it into the axis.
  const showsBudget = budget <= 4 * largest;
  const height = 1.05 * Math.max(largest, showsBudget ? budget : 0);

  const y = (request, field) => height - request[field];
  const points = (field) => requests.map((request, i) => `L${i + 0.5} ${y(request, field)}`).join("");
  const line = (field) => `M0 ${y(requests[0], field)}${points(field)}H${requests.length}`;
  const series = (name, field) => [
    svg(`path.${name}-area`, { d: `${line(field)}V${height}H0Z` }),
    svg(`path.${name}`, { d: line(field) }),
  ];
  const dots = requests.flatMap((r, i) => (isCollection(r) ? [`M${i + 0.5} ${y(r, "tokens_after")}h0`] : []));

  const keys = legend([
    ["history", "history"],
    ["forwarded", requests.at(-1).shadow ? "would be forwarded" : "forwarded"],
    ["budget", `budget ${whole(requests.at(-1).budget)}${showsBudget ? "" : ", above the chart"}`],
    ["collections", "collection"],
  ]);
  return card("Tokens in each request", keys, plot({
    label: "Tokens in each request",
    turns: requests.map(({ turn }) => turn),
    height,
    marks: [
      series("history", "tokens_before"),
      series("forwarded", "tokens_after"),
      showsBudget && svg("path.budget", { d: line("budget") }),
      svg(dots.length > 40 ? "path.collections.many" : "path.collections", { d: dots.join("") }),
    ],
    describe({ column }) {
      const { turn, time, action, tokens_before, tokens_after } = requests[column];
      const change = `${whole(tokens_before)} → ${whole(tokens_after)} tokens`;
      return `Turn ${turn}, at ${when(time)}: ${action}, ${change}`;
    },
    href: ({ column }) => link("request", requests[column].id),
  }));
}
