// Finds the view that the address names, follows its data, and draws the page.

import { drawDialog } from "./actions/dialog.js";
import { drawOutcome } from "./actions/outcome.js";
import { address } from "./core/address.js";
import { h, render } from "./core/dom.js";
import { sentence } from "./core/format.js";
import { afterDrawing, beforeDrawing } from "./core/position.js";
import { drawWith, redraw } from "./core/redraw.js";
import { follow, freshness, stream } from "./core/stream.js";
import { banners, header } from "./frame/header.js";
import { syncSearch } from "./frame/search.js";
import { heading, notice, quiet } from "./parts/basics.js";
import { allocation } from "./views/allocation/allocation.js";
import { followLog } from "./views/allocation/log.js";
import { map } from "./views/map/map.js";
import { node } from "./views/node.js";
import { nodes } from "./views/nodes.js";
import { workload } from "./views/workload/workload.js";
import { workloads } from "./views/workloads.js";

// A view has a `section` of the navigation, and the functions `title(names)`, `source(names, params)` and
// `draw(data, params)`. It may have `merge`, `drawn`, `log`, `target` for actions, and `searchable`.
// The key is the address's first part, and the number of names that follow it.
const VIEWS = new Map([
  ["workloads/0", workloads],
  ["workloads/3", workload],
  ["allocations/2", allocation],
  ["map/0", map],
  ["nodes/0", nodes],
  ["nodes/1", node],
]);
const UNKNOWN = { title: () => "No such page", source: () => "api/status" };
const [top, main] = [document.getElementById("top"), document.getElementById("view")];

function draw() {
  const {
    path: [first = "workloads", ...names],
    params,
  } = address();
  const view = VIEWS.get(`${first}/${names.length}`) ?? UNKNOWN;
  const subject = [first, ...names].join("/");
  beforeDrawing([subject, params.tab, params.offset].join());
  follow(view.source(names, params), view.merge);
  const { data, problem } = stream;
  const outdated = problem || freshness().state === "stale";
  followLog(data && view.log?.(data, params));

  document.title = `${view.title(names)} · Stowage`;
  render(top, [header(view), banners()]);
  render(main, [h("div", { key: subject, class: outdated ? "outdated" : null }, body(view, names, params))]);
  view.drawn?.();
  syncSearch(subject, view.searchable ? (params.q ?? "") : null);
  afterDrawing(main, data || problem);
  drawDialog(data && view.target?.(data), params);
  drawOutcome(subject);
}

function body(view, names, params) {
  const { data, problem } = stream;
  if (view === UNKNOWN) return [heading(view.title()), quiet("This address names no view. Choose one above.")];
  return [
    !data && heading(view.title(names)),
    problem && notice("error", sentence(problem.error), data && "This is how it last looked."),
    data ? content(view, data, params) : !problem && quiet("Loading…"),
  ];
}

// A fault in a view must not leave its old drawing under the word "Live".
function content(view, data, params) {
  try {
    return view.draw(data, params);
  } catch (error) {
    reportError(error);
    return notice("error", "This view cannot be drawn.", String(error));
  }
}

drawWith(draw);
addEventListener("popstate", redraw);
redraw();
