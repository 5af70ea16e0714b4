// One node: its capacity, taints, labels and pods, and its drain.

import { actionButton, refusals } from "../actions/offers.js";
import { href, url } from "../core/address.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { badge, card, facts, heading, link, notice, podLink, quiet, tag, workloadLink } from "../parts/basics.js";
import { fullness, nodeBadge, stateBadge } from "../parts/states.js";
import { table } from "../parts/table.js";

const RESOURCE_COLUMNS = [
  ["Resource", (each) => each.name, "main"],
  ["Requested", (each) => each.requested, "number named"],
  ["Allocatable", (each) => each.allocatable, "number named"],
  ["Share", (each) => each.percent !== null && fullness(each.percent), "gauge named"],
];
const POD_COLUMNS = [
  ["State", (pod) => stateBadge(pod.state), "tight"],
  ["Pod", (pod) => [podLink(pod.namespace, pod.name), pod.canary && [" ", tag("canary")]], "main"],
  ["Workload", (pod) => [workloadLink(pod.workload), !pod.stowage && [" ", tag("another scheduler's")]]],
];

export const node = {
  section: "nodes",
  title: ([name]) => name,
  source: (names) => url(["api", "nodes", ...names]),
  target: (data) => ({ type: "node", id: data.node.name, name: data.node.name }),
  draw(data) {
    const { name, state, simulated, taints, pods, datacenter, rack } = data.node;
    const podRows = pods.length
      ? table(POD_COLUMNS, pods, (pod) => `${pod.namespace}/${pod.name}`)
      : quiet("There are none.");
    const labels = Object.entries(data.labels).map(([key, value]) => `${key}=${value}`);
    const about = {
      Datacenter: datacenter,
      Rack: rack,
      Role: data.role,
      Class: data.class,
      Pool: data.pool,
      Address: data.address,
    };
    const load = [
      data.resources.length > 0 &&
        card(
          "Capacity",
          {},
          table(RESOURCE_COLUMNS, data.resources, (each) => each.name),
        ),
      card("Pods", {}, podRows),
    ];
    const details = [
      card("Node", {}, facts(about)),
      card("Taints", {}, list(taints)),
      card("Labels", {}, list(labels)),
    ];
    return [
      heading(name, {
        above: link(href(["nodes"]), "Nodes"),
        beside: [nodeBadge(state), data.cordoned && badge("waiting", "Cordoned")],
        below: simulated && "This node is simulated: no container runs on it.",
        controls: h(
          "div",
          { class: "controls" },
          data.actions.map((offer) => actionButton(offer)),
        ),
      }),
      refusals(data.actions),
      data.drain && drain(data.drain),
      h("div", { class: "columns" }, h("div", { class: "stack" }, load), h("div", { class: "stack" }, details)),
    ];
  },
};

function list(texts) {
  if (!texts.length) return quiet("There are none.");
  return h(
    "ul",
    { class: "stack close" },
    texts.map((text) => h("li", { key: text }, h("code", {}, text))),
  );
}

function drain({ deadline, ignoreSystemJobs, remaining, unmanaged, seesAllPods }) {
  const system = ignoreSystemJobs && " System jobs stay.";
  const kept =
    unmanaged > 0 && ` It keeps ${plural(unmanaged, "pod")} that Stowage does not manage; \`kubectl drain\` moves those.`;
  if (!remaining && seesAllPods) {
    return notice(kept ? "warning" : "good", "Drained.", "Stowage has no pod left to move here.", system, kept);
  }
  return notice(
    "warning",
    "Draining.",
    `${plural(remaining, "pod")} left to move`,
    seesAllPods ? "." : ", of those that you may list. There may be others.",
    deadline && ` The deadline is ${new Date(deadline).toLocaleString()}.`,
    system,
    kept,
  );
}
