// One pod, whichever scheduler placed it: its state, tasks, log, events, and why it is where it is.

import { url } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { sentence } from "../../core/format.js";
import { ago, card, facts, heading, nodeLink, notice, quiet, tag, workloadLink } from "../../parts/basics.js";
import { whyNowhere, whyThere } from "../../parts/placement.js";
import { eventsCard } from "../../parts/records.js";
import { allocationBadge, toneOf } from "../../parts/states.js";
import { table } from "../../parts/table.js";
import { keepAtEnd, logCard, logSource } from "./log.js";

const TASK_COLUMNS = [
  ["Task", (task) => h("b", {}, task.name), "main"],
  ["Image", (task) => h("code", {}, task.image), "wide"],
  ["State", taskState, "named"],
  ["Restarts", (task) => task.restarts, "number named"],
];

export const allocation = {
  section: "workloads",
  title: ([, name]) => name,
  source: (names) => url(["api", "allocations", ...names]),
  log: logSource,
  drawn: keepAtEnd,
  draw(pod, params) {
    const { name, node, status, state, reason, requests } = pod;
    const standing = allocationBadge({
      status,
      node,
      ready: state === "ready",
      desired: state === "stopping" ? "stop" : "run",
    });
    const about = facts({
      Node: node && [nodeLink(node), pod.simulated && " (simulated)"],
      Version: pod.version,
      Requests: `${requests.cpu} CPU, ${requests.memory} memory`,
      Restarts: pod.restarts,
      Created: pod.created && ago(pod.created),
    });
    const tasks = pod.tasks.length > 0 && table(TASK_COLUMNS, pod.tasks, (task) => task.name);
    // A log comes first, so that its last lines are in sight without scrolling the page.
    const running = [
      node && !pod.logs.refusal && logCard(pod, params),
      card("Allocation", {}, about, tasks),
      node ? pod.logs.refusal && card("Log", {}, quiet(sentence(pod.logs.refusal))) : placement(pod),
      eventsCard(pod.events),
    ];
    return [
      heading(name, { above: workloadLink(pod.workload), beside: [standing, pod.canary && tag("canary")] }),
      reason && notice(toneOf(status) === "error" ? "error" : "warning", "", reason),
      h(
        "div",
        { class: node ? "columns" : null },
        h("div", { class: "stack" }, running),
        node && card("Why this node", {}, whyThere(pod)),
      ),
    ];
  },
};

function taskState({ state, ready, exitCode, reason, message }) {
  const notes = [reason, Number.isInteger(exitCode) && `exit code ${exitCode}`, message].filter(Boolean);
  return [state === "running" && !ready ? "running, not ready" : state, ...notes].join(": ");
}

function placement({ message, filters, unread, scheduler }) {
  return card(
    "Why it has no node",
    {},
    whyNowhere(message || `Its scheduler, ${scheduler}, has given no reason.`, filters),
    unread.length > 0 && quiet(`You may not list all ${unread.join(", ")}, so the operator may see it otherwise.`),
  );
}
