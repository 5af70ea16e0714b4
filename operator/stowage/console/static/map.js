// Draws the nodes by datacenter and rack. Only those that changed are drawn again.

import { byId, gauge, h, plural, podClass, podState, podTarget, refill } from "./parts.js";

const MARKS = { down: "✕", gone: "✕", drain: "d", pause: "p", unknown: "?" };
const SMALL_RACK = 48; // Its tiles are drawn as a block, so that many racks fit side by side.
const map = byId("map");
const drawn = new Map(); // By the node's name: its element, and what that was drawn from.
let layout = "";
let order = [];
let tabStop = null;

// `look` says whether to draw `tiles`, which node or pod is `selected`, which pods it `picks` out, and whether it
// `fades` the nodes without any. Its `key` changes when all nodes must be drawn again.
export function drawMap(nodes, look) {
  const focused = map.contains(document.activeElement) && document.activeElement.closest(".node");
  const shown = new Set(nodes.map((node) => node.name));
  for (const name of drawn.keys()) if (!shown.has(name)) drawn.delete(name);
  for (const node of nodes) drawNode(node, look);

  const next = JSON.stringify(nodes.map((node) => [node.datacenter, node.rack, node.name]));
  if (next !== layout) {
    layout = next;
    order = nodes.map((node) => drawn.get(node.name).element);
    map.replaceChildren(...groups(nodes, "datacenter").map(datacenter));
  }
  map.className = look.tiles ? "tiles" : "cards";
  setTabStop(order.includes(tabStop) ? tabStop : order[0]);
  if (focused?.isConnected && !focused.contains(document.activeElement)) headOf(focused).focus({ preventScroll: true });
}

function groups(nodes, key) {
  const found = new Map();
  for (const node of nodes) found.get(node[key])?.push(node) ?? found.set(node[key], [node]);
  return [...found];
}

function datacenter([name, nodes]) {
  const racks = groups(nodes, "rack");
  const rack = ([title, members]) => {
    const heading = title === null ? racks.length > 1 && "no rack" : `rack ${title}`;
    const elements = members.map((node) => drawn.get(node.name).element);
    const size = members.length > SMALL_RACK ? "large" : "small";
    return h("div", { class: `rack ${size}` }, heading && h("h3", {}, heading), h("div", { class: "nodes" }, elements));
  };
  const heading = h("h2", {}, name ?? "Unknown datacenter", " ", h("small", {}, plural(nodes.length, "node")));
  return h("section", {}, heading, h("div", { class: "racks" }, racks.map(rack)));
}

function drawNode(node, look) {
  if (!drawn.has(node.name)) drawn.set(node.name, { element: h("div", {}) });
  const entry = drawn.get(node.name);
  const { selected } = look;
  const isSelected = (pod) => pod.name === selected?.pod && pod.namespace === selected.namespace;
  const holdsSelection = selected?.node === node.name || (Boolean(selected?.pod) && node.pods.some(isSelected));
  const key = JSON.stringify([look.key, holdsSelection && selected]);
  if (entry.node === node && entry.key === key) return;
  Object.assign(entry, { node, key });

  const faded = look.fades && !node.pods.some((pod) => look.picks(pod, node));
  entry.element.className = `node ${node.state}${holdsSelection ? " selected" : ""}${faded ? " faded" : ""}`;
  const title = describe(node);
  const head = h("button", { class: "head", tabindex: -1, "data-node": node.name, title, "aria-label": title });
  if (look.tiles) {
    const percent = Math.max(node.cpu.percent, node.memory.percent);
    head.style.setProperty("--full", `${Math.min(percent, 100)}%`);
    head.classList.toggle("tight", percent >= 90);
    head.append(MARKS[node.state] ?? "");
    refill(entry.element, head);
    return;
  }
  const state = node.state !== "ready" && h("b", { class: "badge" }, node.state);
  head.append(h("span", { class: "name" }, node.name), h("small", {}, state, node.simulated && "simulated"));
  const chip = (pod) => {
    const marks = `${isSelected(pod) ? " selected" : ""}${look.picks && !look.picks(pod, node) ? " faded" : ""}`;
    return h("button", { class: podClass(pod) + marks, tabindex: -1, title: `${pod.name}, ${podState(pod)}`, ...podTarget(pod) });
  };
  const pods = h("div", { class: "pods" }, node.pods.map(chip));
  refill(entry.element, head, gauge("cpu", node.cpu), gauge("mem", node.memory), pods);
}

function describe(node) {
  const use = node.cpu.percent === null ? "" : `, CPU ${node.cpu.percent}%, memory ${node.memory.percent}%`;
  return `${node.name}${node.simulated ? " (simulated)" : ""}, ${node.state}${use}, ${plural(node.pods.length, "pod")}`;
}

// The whole map is one stop for the Tab key, and the arrow keys move within it.
const headOf = (element) => element.firstElementChild;

function setTabStop(element) {
  if (tabStop) headOf(tabStop).tabIndex = -1;
  tabStop = element;
  if (tabStop) headOf(tabStop).tabIndex = 0;
}

function nearest(from, direction) {
  const origin = from.getBoundingClientRect();
  let best = from;
  let least = Infinity;
  for (const element of order) {
    const box = element.getBoundingClientRect();
    const gap = direction > 0 ? box.top - origin.bottom : origin.top - box.bottom;
    const distance = gap * 4 + Math.abs(box.left - origin.left);
    if (gap >= 0 && distance < least) [best, least] = [element, distance];
  }
  return best;
}

const MOVES = {
  ArrowRight: (from) => order[order.indexOf(from) + 1],
  ArrowLeft: (from) => order[order.indexOf(from) - 1],
  ArrowDown: (from) => nearest(from, 1),
  ArrowUp: (from) => nearest(from, -1),
  Home: () => order[0],
  End: () => order.at(-1),
};

map.addEventListener("focusin", (event) => setTabStop(event.target.closest(".node")));
map.addEventListener("keydown", (event) => {
  if (!MOVES[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  headOf(MOVES[event.key](tabStop) ?? tabStop).focus();
});
