// The bar at the top of every view, and the banners that say when the page or the operator cannot be trusted.

import { href } from "../core/address.js";
import { h } from "../core/dom.js";
import { clock, count, sentence } from "../core/format.js";
import { freshness, stream } from "../core/stream.js";
import { ago, badge, notice } from "../parts/basics.js";
import { search } from "./search.js";

const SECTIONS = { workloads: "Workloads", map: "Map", nodes: "Nodes" };
const LEVELS = { error: "failing", warning: "to check", waiting: "waiting" };
const CAUSES = {
  cluster: "The API server does not answer, or a watch of it has stopped. This is the last that was known.",
  console:
    "The console's server does not answer. This is the last that it sent. If you start it again, it has a new address.",
};

export function header(view) {
  const { status } = stream;
  const section = ([name, title]) =>
    h(
      "a",
      { href: href([name]), "aria-current": name === view.section && "page" },
      title,
      name === "workloads" && attention(status),
    );
  return h(
    "header",
    { class: "top" },
    h(
      "span",
      { class: "brand" },
      h("img", { src: "icon.svg", alt: "", width: 18, height: 18 }),
      h("span", {}, "Stowage"),
    ),
    h("nav", { "aria-label": "Views" }, Object.entries(SECTIONS).map(section)),
    search(),
    status &&
      h(
        "span",
        { class: "source quiet", title: status.source },
        status.namespace && `${status.namespace} at `,
        status.source,
      ),
    status &&
      !status.allowChanges &&
      h("span", { class: "tag", title: "Start stowage ui with --allow-changes to act here." }, "Read-only"),
    h("span", { role: "status", "aria-label": "Connection" }, connection()),
  );
}

function attention(status) {
  const worst = Object.keys(LEVELS).find((level) => status?.attention[level]);
  return worst && [" ", badge(worst, `${count(status.attention[worst])} ${LEVELS[worst]}`)];
}

function connection() {
  const { state } = freshness();
  if (state === "stale") return badge("error", "Stale");
  if (state === "snapshot") return badge("idle", "Snapshot");
  return state === "live" ? badge("good", "Live") : badge("busy", "Connecting");
}

export function banners() {
  const { state, since, silent } = freshness();
  const { operator, warnings = [], takenAt } = stream.status ?? {};
  return [
    h(
      "div",
      { role: "alert", class: "banners" },
      state === "stale" && notice("error", since ? `Stale since ${clock(since)}.` : "Stale.", CAUSES[silent]),
      state !== "stale" &&
        operator?.state === "stopped" &&
        notice("error", "The operator is not running:", `${operator.message}.`),
    ),
    h(
      "div",
      { class: "banners" },
      takenAt && notice("idle", "This is a snapshot.", "It was taken ", ago(takenAt), "."),
      state === "live" && operator.state === "unknown" && notice("idle", "", sentence(operator.message)),
      gaps(warnings.map(sentence)),
    ),
  ];
}

// Someone who may read one namespace has six of these, which would fill a small screen on every view.
function gaps(sentences) {
  if (sentences.length <= 2) return sentences.map((text) => notice("warning", "", text));
  const summary = h("summary", {}, `Some of the cluster is not shown, for ${sentences.length} reasons`);
  const reasons = sentences.map((text) => h("p", {}, text));
  return notice("warning", "", h("details", {}, summary, reasons));
}
