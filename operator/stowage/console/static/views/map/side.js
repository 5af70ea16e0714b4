// What stands beside the map: the pods that have no node, the workloads with their marks, and the legend.

import { hrefWith } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { badge, card, podLink, quiet, workloadLink } from "../../parts/basics.js";
import { markOf } from "./marks.js";

const WORKLOADS_SHOWN = 40;
const BLOCKED_SHOWN = 10;
const PODS_SHOWN = 3;

const more = (all, shown) => all.length > shown && quiet(`${count(all.length - shown)} more. Search to find one.`);

export function side(blocked, workloads, picked, matches) {
  const matching = (all) => all.filter(({ workload }) => matches.pod({ name: "", workload }));
  const narrowed = (all) => (matching(all).length ? matching(all) : all);
  const [waiting, listed] = [narrowed(blocked), narrowed(workloads)];
  const rows = h(
    "div",
    { class: "picks" },
    listed.slice(0, WORKLOADS_SHOWN).map((each) => workloadRow(each, picked)),
  );
  return h(
    "div",
    { class: "stack" },
    waiting.length > 0 &&
      card("Without a node", {}, waiting.slice(0, BLOCKED_SHOWN).map(blockage), more(waiting, BLOCKED_SHOWN)),
    card("Workloads", {}, listed.length ? rows : quiet("No pod has a node."), more(listed, WORKLOADS_SHOWN)),
  );
}

function blockage({ workload, count: number, message, pods }) {
  return h(
    "div",
    { key: workload, class: "stack close" },
    h("div", { class: "ends" }, workloadLink(workload), badge("warning", plural(number, "pod"))),
    h("p", { class: "small" }, message),
    h(
      "p",
      { class: "links small" },
      pods.slice(0, PODS_SHOWN).map((pod) => podLink(pod.namespace, pod.name)),
    ),
  );
}

function workloadRow({ workload, pods }, picked) {
  const [namespace, kind, name] = workload.split("/");
  const { text, colour } = markOf(workload);
  const chosen = workload === picked;
  return h(
    "a",
    {
      key: workload,
      class: "pick",
      href: hrefWith({ workload: !chosen && workload, q: null }),
      "aria-current": chosen && "true",
    },
    h("i", { class: `pod ready ${colour}`, "aria-hidden": "true" }, text),
    h("span", {}, h("b", {}, name), " ", h("small", {}, `${kind} in ${namespace}`)),
    " ",
    h("small", {}, count(pods)),
  );
}

export function legend(tiles) {
  if (tiles)
    return quiet(
      "A tile fills with its node's CPU, memory or pods, whichever is fullest. ✕ is down, d draining, p paused and t tainted.",
    );
  const kinds = {
    "ready plain": "ready",
    "unready plain": "not ready",
    "stopping plain": "stopping",
    "ready plain canary": "canary",
    "ready foreign": "another scheduler's",
  };
  const entries = Object.entries(kinds).map(([kind, text]) => h("span", {}, h("i", { class: `pod ${kind}` }), text));
  return h("p", { class: "legend quiet" }, entries, h("span", {}, "Bars show requests, not measured use."));
}
