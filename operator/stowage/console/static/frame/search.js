// The search field. It lists matches from the whole cluster, and also narrows a view that is a list or the map.

import { amend, nodeHref, podHref, url, workloadHref } from "../core/address.js";
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, sentence } from "../core/format.js";
import { redraw } from "../core/redraw.js";

const TYPING_PAUSE_MS = 120;
const field = () => document.getElementById("search");
let reply = null; // While the list is open: the server's reply, with the `text` that it answers.
let active = 0;
let timer = null;
let shown = {}; // The view on screen, and the `query` in its address; null if it takes none.

export function search() {
  const results = reply?.answer?.results ?? [];
  const input = h("input", {
    id: "search",
    type: "search",
    role: "combobox",
    placeholder: "Search",
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    "aria-label": "Search workloads, nodes and pods",
    "aria-keyshortcuts": "/",
    "aria-controls": "matches",
    "aria-expanded": String(Boolean(reply)),
    "aria-activedescendant": results.length > 0 && `match-${active}`,
    oninput: typed,
    onkeydown: pressed,
    onblur: close,
  });
  const list = h("div", { id: "matches", role: "listbox", "aria-label": "Matches" }, results.map(match));
  // A press on the list must not take the focus from the field, which would close the list before the click.
  const popup = h(
    "div",
    { class: "matches", hidden: !reply, onmousedown: (event) => event.preventDefault() },
    list,
    reply && footnote(),
  );
  return h("div", { class: "search", role: "search" }, input, h("kbd", { "aria-hidden": "true" }, "/"), popup);
}

function match(result, position) {
  const { type, kind, namespace, name, state } = result;
  const attributes = {
    id: `match-${position}`,
    role: "option",
    tabindex: -1,
    "aria-selected": String(position === active),
  };
  const scope = type === "node" ? "node" : `${type === "pod" ? type : kind} in ${namespace}`;
  return h(
    "a",
    { ...attributes, href: target(result), onclick: leave },
    h("b", {}, name),
    " ",
    h("small", {}, `${scope} · ${state}`),
  );
}

function footnote() {
  if (reply.error) return h("p", {}, sentence(reply.error));
  const { total, results } = reply.answer;
  return h(
    "p",
    {},
    total
      ? [total > results.length && `${count(total - results.length)} more. `, "Enter opens, Esc closes."]
      : "Nothing matches.",
  );
}

function target({ type, kind, namespace, name }) {
  if (type === "workload") return workloadHref(`${namespace}/${kind}/${name}`);
  return type === "node" ? nodeHref(name) : podHref(namespace, name);
}

function typed() {
  clearTimeout(timer);
  timer = setTimeout(find, TYPING_PAUSE_MS);
}

async function find() {
  clearTimeout(timer);
  const text = field().value.trim();
  if (shown.query !== null) {
    shown.query = text;
    amend({ q: text, offset: null, workload: null }); // A workload picked on the map would hide the matches.
  }
  const found = text && (await get(url(["api", "search"], { q: text })));
  if (text !== field().value.trim() || document.activeElement !== field()) return;
  [reply, active] = [found ? { ...found, text } : null, 0];
  redraw();
}

async function pressed(event) {
  if (event.isComposing) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    const length = reply?.answer?.results.length;
    if (length) active = (active + step + length) % length;
    else await find();
    redraw();
  } else if (event.key === "Escape" && reply) {
    event.preventDefault(); // The next Escape empties the field.
    close();
  } else if (event.key === "Enter") {
    if (reply?.text !== field().value.trim()) await find();
    const result = reply?.answer?.results[active];
    if (!result) return;
    leave();
    location.hash = target(result);
  }
}

const leave = () => field().blur();

function close() {
  reply = null;
  redraw();
}

// Shows the address's query when something other than typing has changed it, such as Back.
export function syncSearch(subject, query) {
  if (subject !== shown.subject || query !== shown.query) {
    clearTimeout(timer);
    field().value = query ?? "";
    if (reply) close();
  }
  shown = { subject, query };
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, dialog")) return;
  event.preventDefault();
  field().focus();
  field().select();
});
