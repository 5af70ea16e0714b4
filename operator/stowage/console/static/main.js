// Holds the page's state, and updates it on events from the server, clicks and keys.

import { nodeDetails, notice, podDetails } from "./details.js";
import { drawMap } from "./map.js";
import { byId, h, plural, refill, twinOf } from "./parts.js";
import { drawSide, workloadsOf } from "./side.js";

const MOST_CARDS = 150; // With more nodes in sight, the page starts with tiles.
const SILENT = "the server does not answer, so this is the last that it sent. A new run has a new address";
const [search, details] = [byId("search"), byId("details")];
let view = null;
let nodes = new Map();
let workloads = [];
let tiles = null; // Until the user chooses.
let picked = null; // A workload.
let selected = null; // {node}, or {namespace, pod}.
let opener = null;
let events = null;
let asking = null;

function connect() {
  events = new EventSource("events");
  events.onmessage = ({ data }) => receive(JSON.parse(data));
  events.onerror = () => showStatus("Disconnected", [SILENT]);
}

function receive(update) {
  view = update;
  for (const node of view.nodes) nodes.set(node.name, node);
  nodes = new Map(view.order.map((name) => [name, nodes.get(name)]));
  workloads = workloadsOf(nodes.values());
  if (!workloads.some((each) => each.workload === picked)) picked = null;
  showStatus(view.snapshot ? "Snapshot" : view.live ? "Live" : "Out of date", view.warnings);
  draw();
  drawDetails();
}

function showStatus(state, warnings) {
  refill(byId("connection"), state);
  byId("connection").dataset.state = state;
  refill(byId("warnings"), warnings.map((text) => h("li", {}, `${text[0].toUpperCase()}${text.slice(1)}. `)));
}

function draw() {
  if (!view) return;
  const query = search.value.trim().toLowerCase();
  const has = (text) => text?.toLowerCase().includes(query);
  const nodeMatches = (node) => has(node.name) || has(node.datacenter) || has(node.rack) || node.state === query;
  const podMatches = (pod) => has(pod.name) || has(pod.workload);
  const all = [...nodes.values()];
  const shown = all.filter((node) => nodeMatches(node) || node.pods.some(podMatches));
  const picks = (pod, node) => (!picked || pod.workload === picked) && (nodeMatches(node) || podMatches(pod));
  const asTiles = tiles ?? shown.length > MOST_CARDS;
  const key = JSON.stringify([asTiles, picked, query]);
  drawMap(shown, { tiles: asTiles, selected, picks: (picked || query) && picks, fades: Boolean(picked), key });
  drawSide(view, workloads, picked, query);

  for (const [mode, on] of [["tiles", asTiles], ["cards", !asTiles]]) {
    byId(mode).setAttribute("aria-pressed", on);
    byId(`key-${mode}`).hidden = !on || !shown.length;
  }
  refill(byId("nothing"), !shown.length && (all.length ? "No node or placed pod matches." : "There are no nodes."));
  const simulated = all.filter((node) => node.simulated).length;
  const pods = workloads.reduce((sum, each) => sum + each.count, 0);
  refill(
    byId("totals"),
    `${query ? `${shown.length} of ` : ""}${plural(all.length, "node")}`,
    simulated > 0 && ` (${simulated === all.length ? "all" : simulated} simulated)`,
    ` · ${plural(pods, "pod")}${view.namespace ? ` in ${view.namespace}` : ""} · ${view.source}`,
  );
}

async function drawDetails() {
  const subject = selected;
  if (subject?.node) {
    const node = nodes.get(subject.node);
    refill(byId("content"), node ? nodeDetails(node) : notice(subject.node, "This node is not on the map."));
  } else if (subject && asking !== subject) {
    asking = subject;
    const askedAt = view;
    const content = await askAbout(subject);
    if (selected !== subject) return;
    asking = null;
    refill(byId("content"), content);
    if (view !== askedAt) drawDetails();
  }
}

async function askAbout({ namespace, pod }) {
  const reply = await fetch(`pod?${new URLSearchParams({ namespace, name: pod })}`).catch(() => null);
  if (reply?.ok) return podDetails(await reply.json());
  return notice(pod, reply?.status === 404 ? "This pod is gone." : "The server gave no answer.");
}

function select(subject, button) {
  if (button && !details.contains(button)) opener = button;
  selected = subject;
  details.hidden = !subject;
  if (subject?.pod) refill(byId("content"), notice(subject.pod, "Loading…"));
  draw();
  drawDetails();
  (subject ? details : opener && twinOf(opener, document.body))?.focus();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const { node, namespace, pod, workload } = button.dataset;
  if (node) return select({ node }, button);
  if (pod) return select({ namespace, pod }, button);
  if (button.id === "close") return select(null);
  if (workload) picked = picked === workload ? null : workload;
  else tiles = button.id === "tiles";
  draw();
});

document.addEventListener("keydown", (event) => {
  if (event.target === search) return;
  if (event.key === "Escape" && selected) select(null);
  if (event.key === "/") {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

search.addEventListener("input", draw);
// A browser opens only a few connections to one server, so tabs that are out of sight give theirs up.
document.addEventListener("visibilitychange", () => {
  events.close();
  if (!document.hidden) connect();
});
connect();
