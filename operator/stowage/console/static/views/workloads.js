// The list of workloads, in the server's order: what needs attention comes first.

import { href, url } from "../core/address.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { ago, card, heading, link, prose, quiet, workloadLink } from "../parts/basics.js";
import { readiness, workloadBadge } from "../parts/states.js";
import { offsetIn, pager, table } from "../parts/table.js";

const PAGE = 100;
const COLUMNS = [
  ["Status", workloadBadge, "status"],
  ["Workload", (each) => workloadLink(each.id), "main name"],
  ["Type", (each) => each.type, "short"],
  ["Version", (each) => each.version, "short"],
  ["Ready", (each) => each.desired > 0 && readiness(each.ready, each.desired), "gauge"],
  ["Details", details, "wide"],
];

const idOf = (each) => each.id;
const levelOf = (each) => each.attention?.level;

export const workloads = {
  section: "workloads",
  searchable: true,
  title: () => "Workloads",
  source: (names, params) => url(["api", "workloads"], { q: params.q, offset: offsetIn(params), limit: PAGE }),
  draw({ total, offset, workloads: listed }, { q }) {
    const urgent = listed.filter((each) => each.attention);
    const others = listed.filter((each) => !each.attention);
    const rows = (some) => table(COLUMNS, some, idOf, levelOf);
    const matching = q && [` matching “${q}”. `, link(href(["workloads"]), "Show all")];
    return [
      heading("Workloads", { below: [plural(total, "workload"), matching] }),
      h(
        "div",
        { class: "stack aligned" },
        urgent.length > 0 && card("Needs attention", {}, rows(urgent)),
        others.length > 0 &&
          card(urgent.length || offset ? "Other workloads" : q ? "Matches" : "All workloads", {}, rows(others)),
      ),
      total === 0 &&
        !q &&
        quiet("There are no Services or Jobs yet. Start one with ", h("code", {}, "stowage run FILE"), "."),
      pager(offset, PAGE, total),
    ];
  },
};

function details({ attention, message }) {
  if (!attention) return message && h("span", { class: "quiet" }, prose(message));
  return [prose(attention.message), attention.since && h("span", { class: "quiet" }, " · ", ago(attention.since))];
}
