// Kubernetes events, and differences between two specs.

import { h } from "../core/dom.js";
import { ago, badge, card, prose, quiet } from "./basics.js";
import { table } from "./table.js";

const EVENT_COLUMNS = [
  ["When", (event) => ago(event.time), "tight"],
  ["Reason", ({ type, reason }) => (type === "Warning" ? badge("warning", reason) : reason), "tight main"],
  ["Message", (event) => prose(event.message), "wide"],
];

export function eventsCard(events) {
  const keyOf = ({ time, reason, message }) => `${time} ${reason} ${message}`;
  const none = quiet("There are none, or you may not read them. Kubernetes usually keeps events for an hour.");
  return card("Events", {}, events.length ? table(EVENT_COLUMNS, events.toReversed(), keyOf) : none);
}

export function differences(changes) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const line = (tag, sign, value) => value !== null && h(tag, {}, h("span", {}, sign), h("span", {}, text(value)));
  const change = (each) =>
    h("li", { key: each.path }, h("code", {}, each.path), line("del", "−", each.old), line("ins", "+", each.new));
  return h("ul", { class: "differences" }, changes.map(change));
}
