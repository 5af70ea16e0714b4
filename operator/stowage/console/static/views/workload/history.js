// A workload's past: its versions with their differences, and its events and evaluations.

import { actionButton, revertTargets } from "../../actions/offers.js";
import { h } from "../../core/dom.js";
import { count } from "../../core/format.js";
import { ago, card, prose, quiet, tag } from "../../parts/basics.js";
import { differences, eventsCard } from "../../parts/records.js";
import { stateBadge } from "../../parts/states.js";
import { table } from "../../parts/table.js";

const EVALUATION_COLUMNS = [
  ["When", (each) => ago(each.time), "tight"],
  ["Trigger", (each) => each.trigger, "tight main"],
  ["State", (each) => stateBadge(each.state), "tight"],
  ["Placed", (each) => count(each.placed ?? 0), "number named"],
  ["Stopped", (each) => count(each.stopped ?? 0), "number named"],
  ["Blocked", (each) => count(each.blocked ?? 0), "number named"],
  ["Message", (each) => prose(each.message), "wide reason"],
];
const CONDITION_COLUMNS = [
  ["Condition", (each) => each.type, "tight main"],
  ["Status", (each) => each.status, "tight"],
  ["Reason", (each) => each.reason, "tight"],
  ["Changed", (each) => each.lastTransitionTime && ago(each.lastTransitionTime), "tight"],
  ["Message", (each) => prose(each.message), "wide"],
];

export function versionsTab({ versions, actions }) {
  const offer = actions.find((each) => each.action === "revert");
  if (!versions.length) return quiet("There are no versions that you may read.");
  const targets = revertTargets(versions);
  return versions.map((each) => h("div", { key: each.version }, versionCard(each, targets.includes(each) && offer)));
}

function versionCard({ version, current, stable, state, message, revert, created, comparedWith, changes }, offer) {
  const beside = [
    state && stateBadge(state),
    current && tag("current"),
    stable && tag("stable"),
    h("span", { class: "quiet" }, ago(created)),
  ];
  const controls = offer && actionButton(offer, { version }, { label: `Revert to ${version}` });
  const comparison = changes.length
    ? `Changes since version ${comparedWith}:`
    : `It has the same spec as version ${comparedWith}.`;
  return card(
    `Version ${version}`,
    { beside, controls },
    revert && h("p", {}, `It runs version ${revert.to} again, because version ${revert.of} failed.`),
    state !== "successful" && message && h("p", {}, prose(message)),
    quiet(comparedWith ? comparison : "This is the oldest version that is kept."),
    changes.length > 0 && differences(changes),
  );
}

export function eventsTab({ events, evaluations, conditions }) {
  return [
    eventsCard(events),
    evaluations.length > 0 &&
      card(
        "Evaluations",
        {},
        table(EVALUATION_COLUMNS, evaluations.toReversed(), (each) => each.id),
      ),
    conditions.length > 0 &&
      card(
        "Conditions",
        {},
        table(CONDITION_COLUMNS, conditions, (each) => each.type),
      ),
  ];
}
