// Draws the details panel: one node, or one pod with the reason for its placement.

import { bareName, gauge, h, nodeLink, plural, podRow, podState, scopeOf } from "./parts.js";

const NODES_SHOWN = 8;
const quiet = (...text) => h("p", { class: "quiet" }, ...text);
export const notice = (title, text) => [h("h2", {}, title), quiet(text)];

function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return h("dl", {}, given.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

export function nodeDetails(node) {
  const share = ({ requested, allocatable }) => `${requested}${allocatable ? ` of ${allocatable}` : ""} requested`;
  return [
    h("h2", {}, node.name),
    node.simulated && quiet("This node is simulated: no container runs on it."),
    facts({ State: node.state, Datacenter: node.datacenter, Rack: node.rack, CPU: share(node.cpu), Memory: share(node.memory) }),
    gauge("cpu", node.cpu),
    gauge("mem", node.memory),
    h("h3", {}, plural(node.pods.length, "pod")),
    ...node.pods.map(podRow),
  ];
}

export function podDetails(pod) {
  return [
    h("h2", {}, pod.name),
    facts({
      Workload: [bareName(pod.workload), " ", h("small", {}, scopeOf(pod.workload))],
      State: ["lost", "failed"].includes(pod.status) ? pod.status : podState(pod),
      Reason: pod.reason,
      Version: pod.version && String(pod.version),
      Node: pod.node && [nodeLink(pod.node), pod.simulated && " (simulated)"],
      Requests: `${pod.requests.cpu} CPU, ${pod.requests.memory} memory`,
    }),
    ...(pod.node ? whyThere(pod) : whyNowhere(pod)),
  ];
}

function whyThere({ decision, stowage, scheduler }) {
  const heading = h("h3", {}, "Why this node");
  if (!stowage) return [heading, quiet(`Stowage did not place this pod. Its scheduler is ${scheduler}.`)];
  if (!decision) return [heading, quiet("The decision is not on record.")];
  const { feasible, nodes, note, ranking } = decision;
  return [
    heading,
    h("p", {}, `${feasible} of ${plural(nodes, "node")} could take it${note ? ` (${note})` : ""}.`),
    h("ol", { class: "ranking" }, ranking.map(candidate)),
    quiet("As decided when it was placed.", ranking[0].spreads.length > 0 && " Spreads rank first, then the score."),
  ];
}

function candidate({ node, score, terms, spreads }, position) {
  const line = (name, value) => h("div", { class: "term" }, h("span", {}, name), h("span", {}, value));
  return h(
    "li",
    {},
    line([nodeLink(node), position === 0 && h("b", { class: "badge" }, "chosen")], `score ${score.toFixed(5)}`),
    spreads.map((each) => line(each.attribute, `${each.value || "(unset)"} had ${plural(each.pods, "pod")}`)),
    Object.entries(terms).map(([name, value]) => line(name, `${value < 0 ? "" : "+"}${value.toFixed(5)}`)),
  );
}

function whyNowhere({ message, filters, unread, scheduler }) {
  return [
    h("h3", {}, "Why it has no node"),
    h("p", {}, message || `Its scheduler, ${scheduler}, has given no reason.`),
    filters.length > 0 && h("ol", { class: "filters" }, filters.map(filter)),
    filters.length > 0 && quiet("Checked now. Each node is under the first rule that it fails."),
    unread.length > 0 && quiet(`You may not list all ${unread.join(", ")}, so the operator may see it otherwise.`),
  ];
}

function filter({ message, nodes, nearestMiss }) {
  const more = nodes.length - NODES_SHOWN;
  return h(
    "li",
    {},
    h("p", {}, message),
    h("p", { class: "links" }, nodes.slice(0, NODES_SHOWN).map(nodeLink), more > 0 && h("small", {}, `and ${more} more`)),
    nearestMiss && quiet(`Nearest miss: ${nearestMiss}`),
  );
}
