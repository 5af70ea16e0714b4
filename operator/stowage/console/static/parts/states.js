// The tone in which each of the server's states is shown.

import { h } from "../core/dom.js";
import { capital, count, words } from "../core/format.js";
import { badge, bar } from "./basics.js";

const TONES = {
  good: ["ready", "complete", "successful", "pass"],
  idle: ["stopped", "scheduled", "parameterized", "cancelled", "ended"],
  waiting: ["paused", "pause"],
  warning: ["unready", "waiting", "blocked", "drain", "unknown"],
  error: ["failed", "lost", "down", "gone", "breach"],
};
const NODE_WORDS = { pause: "paused", drain: "draining" };

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "busy";
export const stateBadge = (state) => badge(toneOf(state), capital(state === "unready" ? "not ready" : state));
export const nodeBadge = (state) => badge(toneOf(state), capital(NODE_WORDS[state] ?? state));

export function workloadBadge({ attention, status }) {
  return attention ? badge(attention.level, words(attention.reason)) : stateBadge(status);
}

export function allocationBadge({ status, desired, ready, node }) {
  if (["failed", "lost", "complete"].includes(status)) return stateBadge(status);
  if (desired === "stop") return stateBadge("stopping");
  if (status === "pending") return node ? stateBadge("starting") : badge("warning", "Pending");
  return stateBadge(ready ? "ready" : "unready");
}

export function readiness(ready, desired) {
  const percent = desired ? (100 * ready) / desired : 0;
  return h("span", { class: "meter" }, bar(percent, "good"), h("span", {}, `${count(ready)}/${count(desired)}`));
}

// How much of a node's resource is requested. Without the right to read nodes, only the amount is known.
export function fullness(percent, text = `${percent}%`) {
  return h("span", { class: "meter" }, bar(percent ?? 0, percent >= 90 ? "warning" : ""), h("span", {}, text));
}
