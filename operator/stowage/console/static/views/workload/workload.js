// One workload: its heading with the actions, what needs attention, and the chosen tab.

import { actionButton, OF_ROLLOUT, refusals, revertTargets } from "../../actions/offers.js";
import { href, url, workloadHref } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, plural, words } from "../../core/format.js";
import { ago, card, choices, facts, heading, link, notice, quiet } from "../../parts/basics.js";
import { whyNowhere } from "../../parts/placement.js";
import { readiness, workloadBadge } from "../../parts/states.js";
import { offsetIn, table } from "../../parts/table.js";
import { allocationsTab, firstAllocations, PAGE } from "./allocations.js";
import { eventsTab, versionsTab } from "./history.js";
import { rolloutCards } from "./rollout.js";

const TABS = { overview, allocations: allocationsTab, versions: versionsTab, events: eventsTab };

export const workload = {
  section: "workloads",
  title: ([namespace, , name]) => `${name} in ${namespace}`,
  source(names, params) {
    return url(["api", "workloads", ...names], {
      status: params.status,
      group: params.group,
      offset: offsetIn(params),
      limit: PAGE,
    });
  },
  target({ summary: { id, kind, name, namespace }, rollout, groups, versions }) {
    return { type: "workload", id, name: `${kind.toLowerCase()}/${name} in ${namespace}`, rollout, groups, versions };
  },
  draw(data, params) {
    const { id, attention } = data.summary;
    const tab = Object.hasOwn(TABS, params.tab) ? params.tab : "overview";
    const choice = (name) => [words(name), workloadHref(id, { tab: name !== "overview" && name }), name === tab];
    return [
      head(data),
      attention &&
        notice(
          attention.level,
          `${words(attention.reason)}:`,
          attention.message,
          attention.since && h("span", { class: "quiet" }, " · ", ago(attention.since)),
        ),
      data.warnings.map((text) => text !== attention?.message && notice("warning", "", text)),
      choices("Parts of the workload", "tabs", Object.keys(TABS).map(choice)),
      h("div", { key: tab, class: "stack" }, TABS[tab](data, params)),
    ];
  },
};

function head({ summary, actions, versions }) {
  const { id, kind, namespace, name, type, priority, version, ready, desired } = summary;
  const own = actions.filter((offer) => !OF_ROLLOUT.includes(offer.action));
  const earlier = revertTargets(versions);
  const revertTo = { version: (earlier.find((each) => each.stable) ?? earlier[0])?.version };
  const buttons = own.map((offer) => actionButton(offer, offer.action === "revert" ? revertTo : {}));
  const about = [
    `${count(ready)} of ${count(desired)} ready`,
    version && `version ${version}`,
    `type ${type}`,
    priority && `priority ${priority}`,
  ];
  return [
    heading(name, {
      above: [link(href(["workloads"]), "Workloads"), ` / ${kind} in ${namespace}`],
      beside: workloadBadge(summary),
      below: [about.filter(Boolean).join(" · "), " · ", link(href(["map"], { workload: id }), "Show on the map")],
      controls: h("div", { class: "controls" }, buttons),
    }),
    refusals(own),
  ];
}

function overview(data) {
  const { blocked, groups, schedule, rollout, failedRollout } = data;
  const isPast = rollout?.state === "successful" && !failedRollout;
  return [
    blocked.length > 0 && card("Why pods have no node", {}, blocked.map(blockage)),
    !isPast && rolloutCards(data),
    schedule && scheduleCard(schedule),
    groups.length > 0 && groupsCard(data),
    firstAllocations(data),
    isPast && rolloutCards(data),
  ];
}

function blockage({ group, count: pods, message, filters }) {
  return h(
    "div",
    { class: "stack close" },
    h("h3", {}, `${plural(pods, "pod")} of group ${group}`),
    whyNowhere(message, filters),
  );
}

function groupsCard({ summary, groups }) {
  const number = (title, key) => [title, (group) => count(group[key] ?? 0), "number named"];
  const ifAny = (title, key) => groups.some((group) => group[key]) && number(title, key);
  const columns = [
    ["Group", ({ name }) => link(workloadHref(summary.id, { tab: "allocations", group: name }), name), "main"],
    ["Ready", (group) => readiness(group.ready, group.desired), "gauge"],
    number("Placed", "placed"),
    number("Up to date", "updated"),
    ifAny("Blocked", "blocked"),
    ifAny("Misplaced", "misplaced"),
    ifAny("Completed", "completed"),
    ifAny("Failed", "failed"),
  ];
  return card(
    "Groups",
    {},
    table(columns.filter(Boolean), groups, (group) => group.name),
  );
}

function scheduleCard({ rule, next, runs }) {
  const columns = [
    ["Run", (run) => run.id, "main"],
    ["Started", (run) => ago(run.time)],
    ["State", (run) => run.state],
  ];
  return card(
    "Schedule",
    {},
    facts({ Rule: h("code", {}, rule), "Next run": next && new Date(next).toLocaleString() }),
    runs?.length ? table(columns, runs.toReversed(), (run) => run.id) : quiet("It has not run yet."),
  );
}
