// Follows the server's stream for the view on screen, and knows whether what it sent is still current.

import { redraw } from "./redraw.js";

const SILENCE_MS = 6000; // The server sends its status every second.

export const stream = { status: null, data: null, problem: null };
let wanted = {};
let source = null;
let openedAt = 0;
let heardAt = -1;
let awakeAt = 0; // When the tab last came into sight.
let broken = false;
let clockOffset = 0;

// The server's time, in milliseconds. A laptop's clock may differ from that of a machine at the end of a tunnel.
export const now = () => Date.now() + clockOffset;

// Returns the `state`: connecting, live, snapshot or stale. If stale, also `since` when, and who is `silent`.
export function freshness() {
  const { status } = stream;
  if (broken || performance.now() - Math.max(heardAt, awakeAt) > SILENCE_MS) {
    return { state: "stale", silent: "console", since: status?.staleSince ?? status?.now };
  }
  if (heardAt < awakeAt) return { state: "connecting" };
  if (status.snapshot) return { state: "snapshot" };
  return status.live ? { state: "live" } : { state: "stale", silent: "cluster", since: status.staleSince };
}

// The last data stays on screen while only the query of `url` changes. `merge` applies an update to the data.
export function follow(url, merge = (data, changed) => ({ ...data, ...changed })) {
  if (url === wanted.url) return;
  if (url.split("?")[0] !== wanted.url?.split("?")[0]) Object.assign(stream, { data: null, problem: null });
  wanted = { url, merge };
  open();
}

// A browser opens only six connections to one server, so a tab that is out of sight gives its own up.
function open() {
  source?.close();
  if (document.hidden) return;
  source = new EventSource(wanted.url);
  openedAt = performance.now();
  let base = null; // The first view, and the first after a problem, is whole.
  const on = (name, handle) =>
    source.addEventListener(name, ({ data }) => {
      handle(data && JSON.parse(data));
      redraw();
    });
  on("status", (status) => {
    [stream.status, heardAt, broken] = [status, performance.now(), false];
    clockOffset = Date.parse(status.now) - Date.now();
  });
  on("view", (changed) => {
    base = wanted.merge(base, changed);
    Object.assign(stream, { data: base, problem: null });
  });
  on("problem", (problem) => {
    [stream.problem, base] = [problem, null];
  });
  on("error", () => {
    [broken, base] = [true, null];
  });
}

document.addEventListener("visibilitychange", () => {
  awakeAt = performance.now();
  open();
  redraw();
});

// A connection can die without an error, as in a tunnel, so a silent one is replaced.
setInterval(() => {
  if (document.hidden) return;
  if (performance.now() - Math.max(heardAt, openedAt) > SILENCE_MS) open();
  redraw();
}, 1000);
