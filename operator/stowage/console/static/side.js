// Draws the sidebar: rollouts, blocked work, and the workloads with their colours.

import { bar, bareName, byId, colourOf, h, plural, podRow, refill, scopeOf } from "./parts.js";

const WORKLOADS_SHOWN = 100;
const PODS_SHOWN = 3;
const { compare } = new Intl.Collator("en", { numeric: true });

export function workloadsOf(nodes) {
  const found = new Map();
  for (const node of nodes) {
    for (const { workload, stowage } of node.pods) {
      if (!found.has(workload)) found.set(workload, { workload, stowage, count: 0 });
      found.get(workload).count += 1;
    }
  }
  const byName = (a, b) => compare(bareName(a.workload), bareName(b.workload)) || compare(a.workload, b.workload);
  const sorted = [...found.values()].sort((a, b) => b.stowage - a.stowage || byName(a, b));
  sorted.forEach(colourOf);
  return sorted;
}

export function drawSide({ rollouts, blocked }, workloads, picked, query) {
  const named = (each) => each.workload.toLowerCase().includes(query);
  const listed = workloads.some(named) ? workloads.filter(named) : workloads;
  const more = listed.length - WORKLOADS_SHOWN;
  refill(
    byId("side"),
    section("Rollouts", rollouts.map(rollout), "None in progress."),
    section("Blocked", blocked.map((each) => blockage(each, query)), "Nothing is blocked."),
    section("Workloads", listed.slice(0, WORKLOADS_SHOWN).map((each) => workloadRow(each, picked)), "No pod has a node."),
    more > 0 && h("p", { class: "quiet" }, `${more} more. Find one by name.`),
  );
}

function section(title, items, otherwise) {
  return h("section", { "aria-label": title }, h("h2", {}, title), items.length ? items : h("p", { class: "quiet" }, otherwise));
}

function heading(workload, note) {
  return h("h3", { title: scopeOf(workload) }, h("span", { class: "name" }, bareName(workload)), h("small", {}, note));
}

function rollout(each) {
  return h(
    "article",
    {},
    heading(each.workload, `version ${each.version}${each.state === "paused" ? ", paused" : ""}`),
    bar(each.desired ? (100 * each.healthy) / each.desired : 0, each.unhealthy > 0 ? "tight" : "good"),
    h("p", { class: "quiet clamped", title: each.message }, each.message),
  );
}

function blockage({ workload, count, message, pods }, query) {
  const named = pods.filter((pod) => pod.name.includes(query));
  const shown = (named.length ? named : pods).slice(0, PODS_SHOWN);
  const more = pods.length - shown.length;
  return h(
    "article",
    { class: "blocked" },
    heading(workload, plural(count, "pod")),
    h("p", { class: pods.length ? "quiet clamped" : "quiet" }, message),
    shown.map(podRow),
    more > 0 && h("p", { class: "quiet" }, `${more} more. Find one by name.`),
  );
}

function workloadRow(each, picked) {
  return h(
    "button",
    { class: "row", "data-workload": each.workload, "aria-pressed": each.workload === picked },
    h("i", { class: `pod ready ${colourOf(each)}` }),
    h("span", { class: "name" }, bareName(each.workload), " ", h("small", {}, scopeOf(each.workload))),
    h("small", {}, String(each.count)),
  );
}
