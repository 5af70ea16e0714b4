// The map: nodes by datacenter and rack, with the pods on them.

import { href, hrefWith } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { choices, heading, link, quiet, workloadLink } from "../../parts/basics.js";
import { matcher, merge, source } from "./data.js";
import { keepTabStop, move } from "./keys.js";
import { assignMarks } from "./marks.js";
import { nodeOnMap } from "./node.js";
import { legend, side } from "./side.js";

const MOST_CARDS = 150; // With more nodes in sight, the map starts with tiles.
const SMALL_RACK = 48; // Its tiles are drawn as a block, so that many racks fit side by side.
let last = {};

export const map = {
  section: "map",
  searchable: true,
  title: () => "Map",
  source,
  merge,
  drawn: keepTabStop,
  // The page is drawn every second, and a large map is too much to describe that often.
  draw(data, params) {
    if (last.data !== data || last.hash !== location.hash)
      last = { data, hash: location.hash, content: content(data, params) };
    return last.content;
  },
};

function content(data, { q, workload, draw }) {
  const workloads = assignMarks(data.nodes);
  const matches = matcher(q);
  const shown = q ? data.nodes.filter(matches.node) : data.nodes;
  const picked = workloads.some((each) => each.workload === workload) ? workload : null;
  const tiles = draw ? draw === "fullness" : shown.length > MOST_CARDS;
  const standsOut = (pod, node) => (picked ? pod.workload === picked : !q || matches.pod(pod, node));
  const look = { tiles, picked, standsOut, key: JSON.stringify([tiles, picked, q]) };
  const modes = [
    ["Pods", hrefWith({ draw: "pods" }), !tiles],
    ["Fullness", hrefWith({ draw: "fullness" }), tiles],
  ];
  const attributes = {
    id: "map",
    class: tiles ? "tiles" : "cards",
    role: "group",
    "aria-label": "Nodes. The arrow keys move.",
    onkeydown: move,
  };
  const drawing = [
    workload &&
      h(
        "p",
        {},
        picked ? "Showing the pods of " : "No node has a pod of ",
        workloadLink(workload),
        ". ",
        link(hrefWith({ workload: null }), "Show all pods"),
      ),
    h(
      "div",
      attributes,
      groupBy(shown, "datacenter").map((each) => datacenter(each, look)),
    ),
    shown.length ? legend(tiles) : quiet(q ? "No node or placed pod matches." : "There are no nodes."),
  ];
  return [
    heading("Map", { below: totals(data.nodes, shown, workloads, q), controls: choices("Draw", "segments", modes) }),
    h(
      "div",
      { class: "columns slim" },
      h("div", { class: "stack" }, drawing),
      side(data.blocked, workloads, picked, matches),
    ),
  ];
}

function totals(nodes, shown, workloads, query) {
  const simulated = nodes.filter((node) => node.simulated).length;
  return [
    query && `${count(shown.length)} of `,
    plural(nodes.length, "node"),
    simulated > 0 && ` (${simulated === nodes.length ? "all" : count(simulated)} simulated)`,
    ` · ${plural(
      workloads.reduce((sum, each) => sum + each.pods, 0),
      "pod",
    )}`,
    query && [" · ", link(href(["map"]), "Show all")],
  ];
}

const groupBy = (nodes, key) => [...Map.groupBy(nodes, (node) => node[key])];

function datacenter([name, nodes], look) {
  const racks = groupBy(nodes, "rack");
  const rack = ([title, members]) => {
    const caption = title === null ? racks.length > 1 && "no rack" : `rack ${title}`;
    const attributes = { key: `rack ${title}`, class: `rack ${members.length > SMALL_RACK ? "large" : "small"}` };
    return h(
      "div",
      attributes,
      caption && h("h3", {}, caption),
      h(
        "div",
        { class: "nodes" },
        members.map((node) => nodeOnMap(node, look)),
      ),
    );
  };
  const title = h("h2", {}, name ?? "Unknown datacenter", " ", h("small", {}, plural(nodes.length, "node")));
  return h("section", { key: `datacenter ${name}` }, title, h("div", { class: "racks" }, racks.map(rack)));
}
