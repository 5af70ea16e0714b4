// What is on screen is named by the address's fragment, as in #/workloads/shop/service/web?tab=versions.

import { redraw } from "./redraw.js";

export function address() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { path: path.split("/").filter(Boolean).map(decode), params };
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // A stray % in a pasted link. The server will say that there is no such thing.
  }
}

// Builds a relative URL. Empty parameters are left out.
export function url(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value || value === 0)));
  return path.map(encodeURIComponent).join("/") + (query && `?${query}`);
}

export const href = (path, params) => `#/${url(path, params)}`;
export const workloadHref = (id, params) => href(["workloads", ...id.split("/")], params);
export const podHref = (namespace, name) => href(["allocations", namespace, name]);
export const nodeHref = (name) => href(["nodes", name]);

// The present address with some parameters changed.
export function hrefWith(changes) {
  const { path, params } = address();
  return href(path, { ...params, ...changes });
}

// Changes parameters without adding a step to the history.
export function amend(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
  redraw();
}
