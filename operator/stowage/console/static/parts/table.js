// Tables, which fold into lists on a narrow screen, and their paging.

import { hrefWith } from "../core/address.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { link } from "./basics.js";

// A column is [title, cell(row), class]. When folded, the class `main` comes first, `wide` gets a line of its own,
// and `named` shows the column's title.
export function table(columns, rows, keyOf, classOf = () => null) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) => columns.map(([title, cell, kind]) => h("td", { class: kind, "data-title": title }, cell(row)));
  const body = rows.map((row) => h("tr", { key: keyOf(row), class: classOf(row) }, cells(row)));
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

export const offsetIn = (params) => (/^\d{1,9}$/.test(params.offset) ? Number(params.offset) : 0);

export function pager(offset, size, total) {
  if (offset === 0 && total <= size) return null;
  const last = Math.max(Math.ceil(total / size) - 1, 0) * size;
  const range = offset < total ? `${count(offset + 1)} to ${count(Math.min(offset + size, total))}` : "Past the last";
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h("span", { class: "quiet" }, `${range} of ${count(total)}`),
    offset > 0 && link(hrefWith({ offset: Math.min(Math.max(offset - size, 0), last) || null }), "Previous"),
    offset + size < total && link(hrefWith({ offset: offset + size }), "Next"),
  );
}
