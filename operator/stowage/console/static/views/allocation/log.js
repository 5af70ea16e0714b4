// Follows a task's log. It stays at the last line until the user scrolls up.

import { hrefWith, url } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, sentence } from "../../core/format.js";
import { redraw } from "../../core/redraw.js";
import { freshness } from "../../core/stream.js";
import { badge, card, choices, notice, quiet } from "../../parts/basics.js";

const MOST_LINES = 5000;
const TERMINAL_COLOURS = /\x1b\[[0-9;]*m/g;
const emptyLog = () => ({ lines: [], next: 0, atEnd: true, opened: false, ended: null });
let followed = null;
let source = null;
let log = emptyLog();

const taskOf = (pod, params) => params.task ?? pod.logs.task;

export function logSource(pod, params) {
  if (!pod.node || pod.logs.refusal) return null;
  const path = ["api", "allocations", pod.namespace, pod.name, "log"];
  return url(path, { task: taskOf(pod, params), previous: params.previous && "true" });
}

// Follows this URL, or nothing.
export function followLog(wanted) {
  if (wanted === followed) return;
  followed = wanted;
  open();
}

function open() {
  source?.close();
  log = emptyLog();
  if (!followed || document.hidden) return;
  source = new EventSource(followed);
  const on = (name, handle) =>
    source.addEventListener(name, ({ data }) => {
      handle(data && JSON.parse(data));
      redraw();
    });
  on("open", () => Object.assign(log, { opened: true }));
  on("lines", ({ lines }) => append(lines));
  on("end", ({ message }) => end("idle", message));
  on("problem", ({ error }) => end("error", error));
  on("error", () => end("error", "the connection to the console's server was lost"));
}

function append(lines) {
  for (const text of lines) log.lines.push(h("div", { key: log.next++ }, text.replace(TERMINAL_COLOURS, "") || "\n"));
  log.lines = log.lines.slice(-MOST_LINES);
  log.drawn = null;
}

// The browser would connect again by itself, and the lines would come twice.
function end(tone, message) {
  source.close();
  log.ended = { tone, message };
}

export function logCard(pod, params) {
  const task = taskOf(pod, params);
  const tasks = pod.tasks.map(({ name }) => [name, hrefWith({ task: name }), name === task]);
  const runs = [
    ["This run", hrefWith({ previous: null }), !params.previous],
    ["Previous run", hrefWith({ previous: 1 }), Boolean(params.previous)],
  ];
  const again = () => {
    open();
    redraw();
  };
  const controls = [
    tasks.length > 1 && choices("Task", "segments", tasks),
    (pod.restarts > 0 || params.previous) && choices("Run", "segments", runs),
    !log.atEnd && h("button", { onclick: () => scrollToEnd() }, "Go to the end"),
    log.ended && h("button", { onclick: again }, "Read again"),
  ];
  log.drawn ??= h(
    "div",
    { id: "log", role: "log", "aria-live": "off", "aria-label": "Lines", tabindex: 0, onscroll: scrolled },
    log.lines,
  );
  return card(
    "Log",
    { beside: log.opened && !log.ended && freshness().state === "live" && badge("busy", "Following"), controls },
    log.next > MOST_LINES && quiet(`Only the last ${count(MOST_LINES)} lines are kept.`),
    log.drawn,
    log.ended && notice(log.ended.tone, "", sentence(log.ended.message)),
  );
}

function scrolled({ target }) {
  const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
  // Lines may have come since the page last scrolled, so only a move upwards counts as leaving the end.
  if (atEnd || target.scrollTop < log.top) log.atEnd = atEnd;
  log.top = target.scrollTop;
  redraw();
}

function scrollToEnd() {
  const element = document.getElementById("log");
  if (!element) return;
  element.scrollTop = element.scrollHeight;
  log.top = element.scrollTop;
}

export function keepAtEnd() {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && document.getElementById("log")?.contains(selection.anchorNode);
  if (log.atEnd && log.shown !== log.next && !selecting) {
    log.shown = log.next;
    scrollToEnd();
  }
}

document.addEventListener("visibilitychange", () => log.ended || open());
