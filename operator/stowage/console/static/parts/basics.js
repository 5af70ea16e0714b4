// Small pieces that every view uses. A tone is good, busy, idle, waiting, warning or error; each has its own icon.

import { href, nodeHref, podHref, workloadHref } from "../core/address.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { now } from "../core/stream.js";

const ICONS = {
  good: "M3 8.5l3.2 3.2L13 4.8",
  busy: "M13 8a5 5 0 1 1-1.6-3.7M12 1.8v3h-3",
  idle: "M4 8h8",
  waiting: "M5.5 3.5v9M10.5 3.5v9",
  warning: "M8 3v6M8 12.6v.1",
  error: "M4 4l8 8M12 4l-8 8",
};

export const icon = (tone) =>
  h("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: ICONS[tone] }));
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, icon(tone), text);
export const tag = (text) => h("span", { class: "tag" }, text);
export const quiet = (...text) => h("p", { class: "quiet" }, text.map(prose));
export const taint = (text) =>
  h(
    "code",
    { class: "taint" },
    text.split(/(?=[:=])/).map((part) => [part, h("wbr", {})]),
  );
export const link = (target, ...text) => h("a", { href: target }, text);
export const nodeLink = (name) => link(nodeHref(name), name);
export const podLink = (namespace, name) => link(podHref(namespace, name), name);

// Only Stowage's own kinds have a page. Another controller's pods are shown on the map.
export function workloadLink(id) {
  const [namespace, kind, name] = id.split("/");
  const target = ["job", "service"].includes(kind) ? workloadHref(id) : href(["map"], { workload: id });
  return h(
    "a",
    { href: target, class: "workload-name" },
    h("b", {}, name),
    " ",
    h("small", {}, `${kind} in ${namespace}`),
  );
}

// Sets the commands that a message names as code. Other backticks may be a user's own text, and stay.
export function prose(text) {
  if (typeof text !== "string") return text;
  return text.split(/`((?:stowage|kubectl) [^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

export function notice(tone, title, ...details) {
  return h("div", { class: `notice ${tone}` }, icon(tone), h("div", {}, h("strong", {}, title), " ", details.map(prose)));
}

export function heading(title, { above, beside, below, controls } = {}) {
  return h(
    "div",
    { class: "heading" },
    h(
      "div",
      {},
      above && h("p", { class: "quiet" }, above),
      h("div", { class: "title" }, h("h1", { tabindex: -1 }, title), beside),
      below && h("p", { class: "quiet" }, below),
    ),
    controls,
  );
}

export function card(title, { beside, controls }, ...content) {
  const head = h("header", {}, h("h2", {}, title), beside, controls && h("div", { class: "controls" }, controls));
  return h("section", { class: "card", "aria-label": title }, head, content);
}

// Links of which one is chosen. Each choice is [text, address, whether it is the chosen one].
export function choices(label, kind, all) {
  const choice = ([text, target, chosen]) => h("a", { href: target, "aria-current": chosen && "true" }, text);
  return h(
    "nav",
    { class: kind, "aria-label": label },
    all.map((each) => each && choice(each)),
  );
}

export function facts(pairs) {
  const fact = ([name, value]) => (value || value === 0) && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" }, Object.entries(pairs).map(fact));
}

export function bar(percent, tone = "") {
  return h("span", { class: `bar ${tone}` }, h("i", { style: { width: `${Math.min(percent, 100)}%` } }));
}

export function ago(time) {
  const text = `${duration((now() - Date.parse(time)) / 1000, 1)} ago`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}
