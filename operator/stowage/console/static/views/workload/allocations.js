// A workload's allocations. The server filters and pages them, and puts those in trouble first.

import { hrefWith, workloadHref } from "../../core/address.js";
import { capital, count } from "../../core/format.js";
import { ago, card, choices, link, nodeLink, podLink, quiet, tag } from "../../parts/basics.js";
import { allocationBadge } from "../../parts/states.js";
import { pager, table } from "../../parts/table.js";

export const PAGE = 50;
const IN_OVERVIEW = 10;
const COLUMNS = [
  ["Status", allocationBadge, "tight"],
  ["Allocation", (each) => podLink(each.namespace, each.id), "main"],
  ["Version", (each) => [each.version, each.canary && [" ", tag("canary")]], "tight named"],
  ["Node", (each) => each.node && nodeLink(each.node), "named"],
  ["Restarts", (each) => each.restarts, "number named"],
  ["Created", (each) => ago(each.created), "tight quiet"],
];
const REASON = ["Reason", (each) => each.reason, "wide reason"];

function rows(items) {
  if (!items.length) return quiet("There are none.");
  return table(items.some((each) => each.reason) ? [...COLUMNS, REASON] : COLUMNS, items, (each) => each.id);
}

export function firstAllocations({ summary, allocations: { total, items } }) {
  const all = total > IN_OVERVIEW && link(workloadHref(summary.id, { tab: "allocations" }), `Show all ${count(total)}`);
  return card("Allocations", { controls: all }, rows(items.slice(0, IN_OVERVIEW)));
}

export function allocationsTab({ groups, allocations: { total, offset, counts, items } }, params) {
  const choice = (name, value, text) => [text, hrefWith({ [name]: value, offset: null }), params[name] === value];
  const status = ([name, number]) =>
    (number > 0 || name === params.status) && choice("status", name, `${capital(name)} ${count(number)}`);
  const byGroup = [choice("group", undefined, "All groups"), ...groups.map(({ name }) => choice("group", name, name))];
  const controls = [
    (groups.length > 1 || params.group) && choices("Group", "segments", byGroup),
    choices("Status", "segments", [choice("status", undefined, "All"), ...Object.entries(counts).map(status)]),
  ];
  return [card("Allocations", { controls }, rows(items)), pager(offset, PAGE, total)];
}
