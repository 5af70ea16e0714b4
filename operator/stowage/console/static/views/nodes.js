// The list of nodes.

import { href } from "../core/address.js";
import { h } from "../core/dom.js";
import { capital, count, plural } from "../core/format.js";
import { card, choices, heading, link, nodeLink, quiet, taint } from "../parts/basics.js";
import { nodeBadge } from "../parts/states.js";
import { offsetIn, pager, table } from "../parts/table.js";
import { matcher, merge, source } from "./map/data.js";
import { gauges } from "./map/node.js";

const PAGE = 100;
const COLUMNS = [
  ["State", (node) => nodeBadge(node.state), "tight"],
  ["Node", (node) => h("b", {}, nodeLink(node.name)), "main"],
  ["Datacenter", (node) => node.datacenter, "named"],
  ["Rack", (node) => node.rack, "named"],
  ["CPU", (node) => gauges(node).cpu, "gauge named"],
  ["Memory", (node) => gauges(node).memory, "gauge named"],
  ["Pods", (node) => gauges(node).pods, "gauge named"],
  ["Taints", (node) => node.taints.map(taint), "wide"],
];

export const nodes = {
  section: "nodes",
  searchable: true,
  title: () => "Nodes",
  source,
  merge,
  draw(data, params) {
    const { q, state } = params;
    const matching = q ? data.nodes.filter(matcher(q).node) : data.nodes;
    const byState = Map.groupBy(matching, (node) => node.state);
    const listed = state ? (byState.get(state) ?? []) : matching;
    const choice = (name, text) => [text, href(["nodes"], { q, state: name }), name === state];
    const states = [
      choice(undefined, "All"),
      ...[...byState].map(([name, some]) => choice(name, `${capital(name)} ${count(some.length)}`)),
    ];
    const offset = offsetIn(params);
    const rows = listed.length
      ? table(COLUMNS, listed.slice(offset, offset + PAGE), (node) => node.name)
      : quiet("There are none.");
    return [
      heading("Nodes", {
        below: [plural(matching.length, "node"), q && [` matching “${q}”. `, link(href(["nodes"]), "Show all")]],
      }),
      card("Requests and capacity", { controls: choices("State", "segments", states) }, rows),
      pager(offset, PAGE, listed.length),
    ];
  },
};
