// Why a pod is on its node, or on none.

import { h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { nodeLink, quiet, tag } from "./basics.js";

const NODES_SHOWN = 8;

export function whyThere({ decision, stowage, scheduler }) {
  if (!stowage) return quiet(`Stowage did not place this pod. Its scheduler is ${scheduler}.`);
  if (!decision) return quiet("The decision is not on record.");
  const { feasible, nodes, note, ranking } = decision;
  return [
    h("p", {}, `${count(feasible)} of ${plural(nodes, "node")} could take it${note ? ` (${note})` : ""}.`),
    h("ol", { class: "ranking" }, ranking.map(candidate)),
    quiet("As decided when it was placed.", ranking[0].spreads.length > 0 && " Spreads rank first, then the score."),
  ];
}

function candidate({ node, score, terms, spreads }, position) {
  const line = (name, value) => h("div", {}, h("span", {}, name), h("span", {}, value));
  return h(
    "li",
    {},
    line([nodeLink(node), " ", position === 0 && tag("chosen")], `score ${score.toFixed(5)}`),
    spreads.map((each) => line(each.attribute, `${each.value || "(unset)"} had ${plural(each.pods, "pod")}`)),
    Object.entries(terms).map(([name, value]) => line(name, `${value < 0 ? "" : "+"}${value.toFixed(5)}`)),
  );
}

export function whyNowhere(message, filters) {
  return [
    h("p", {}, message),
    filters.length > 0 && [
      h("ol", { class: "filters" }, filters.map(filter)),
      quiet("Checked now. Each node is under the first rule that it fails."),
    ],
  ];
}

function filter({ message, nodes, nearestMiss, count: total = nodes.length }) {
  const more = total > NODES_SHOWN && h("span", { class: "quiet" }, `and ${count(total - NODES_SHOWN)} more`);
  return h(
    "li",
    {},
    h("b", {}, message),
    h("p", { class: "links" }, nodes.slice(0, NODES_SHOWN).map(nodeLink), more),
    nearestMiss && quiet(`Nearest miss: ${nearestMiss}`),
  );
}
