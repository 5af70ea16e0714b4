// One node on the map, as a card with its pods or as a tile that shows only how full it is.

import { nodeHref, podHref } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { plural } from "../../core/format.js";
import { taint } from "../../parts/basics.js";
import { fullness, nodeBadge } from "../../parts/states.js";
import { markOf } from "./marks.js";

const SIGNS = { down: "✕", gone: "✕", drain: "d", pause: "p", unknown: "?" };
const drawn = new WeakMap();

// A node that has not changed gets the same description, which `render` skips.
export function nodeOnMap(node, look) {
  if (drawn.get(node)?.key !== look.key) drawn.set(node, { key: look.key, description: describe(node, look) });
  return drawn.get(node).description;
}

export function gauges({ cpu, memory, podCapacity }) {
  const amount = ({ percent, requested }) => (percent === null ? fullness(null, requested) : fullness(percent));
  const { used, allocatable, percent } = podCapacity;
  return {
    cpu: amount(cpu),
    memory: amount(memory),
    pods: fullness(percent, allocatable ? `${used}/${allocatable}` : used),
  };
}

function describe(node, { tiles, picked, standsOut }) {
  const faded = picked && !node.pods.some(standsOut);
  const frame = { key: node.name, class: `node ${node.state}${faded ? " faded" : ""}` };
  const head = {
    class: "head",
    href: nodeHref(node.name),
    tabindex: -1,
    title: summary(node),
    "aria-label": summary(node),
  };
  if (tiles) {
    const percent = Math.min(Math.max(node.cpu.percent, node.memory.percent, node.podCapacity.percent), 100);
    const tile = { ...head, class: percent >= 90 ? "head full" : "head", style: { "--full": `${percent}%` } };
    return h("div", frame, h("a", tile, SIGNS[node.state] ?? (node.taints.length > 0 && "t")));
  }
  const { cpu, memory, pods } = gauges(node);
  return h(
    "div",
    frame,
    h("a", head, node.name),
    node.state !== "ready" && nodeBadge(node.state),
    h("div", { class: "gauges" }, h("span", {}, "cpu"), cpu, h("span", {}, "mem"), memory, h("span", {}, "pods"), pods),
    node.taints.map(taint),
    h(
      "div",
      { class: "pods" },
      node.pods.map((pod) => chip(pod, standsOut(pod, node))),
    ),
  );
}

function chip(pod, standsOut) {
  const { text, colour } = markOf(pod.workload);
  const label = `${pod.name} in ${pod.namespace}, ${pod.state}${pod.canary ? " canary" : ""}`;
  const kind = `pod ${pod.state} ${colour}${pod.canary ? " canary" : ""}${standsOut ? "" : " faded"}`;
  const target = podHref(pod.namespace, pod.name);
  return h("a", { key: target, class: kind, href: target, tabindex: -1, title: label, "aria-label": label }, text);
}

function summary({ name, simulated, state, cpu, memory, pods, taints }) {
  const use = cpu.percent === null ? "" : `, CPU ${cpu.percent}%, memory ${memory.percent}%`;
  return `${name}${simulated ? " (simulated)" : ""}, ${state}${use}, ${plural(pods.length, "pod")}${taints.length ? `, ${plural(taints.length, "taint")}` : ""}`;
}
