// Building blocks. Text from the cluster enters the page only through `h`, as text nodes and attribute values.

export const byId = (id) => document.getElementById(id);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const bareName = (workload) => workload.slice(workload.lastIndexOf("/") + 1);
export const scopeOf = (workload) => workload.split("/", 2).reverse().join(" in ");

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// Replaces what an element holds. What is unchanged is left alone, and the keyboard focus is kept.
export function refill(parent, ...children) {
  const fresh = [...h("div", {}, ...children).childNodes];
  const old = [...parent.childNodes];
  const focused = parent.contains(document.activeElement) && document.activeElement;
  if (old.length !== fresh.length) parent.replaceChildren(...fresh);
  else old.forEach((each, i) => each.isEqualNode(fresh[i]) || each.replaceWith(fresh[i]));
  if (focused && !focused.isConnected) twinOf(focused, parent)?.focus({ preventScroll: true });
}

export function twinOf(button, parent) {
  const purpose = JSON.stringify(button.dataset);
  return [...parent.querySelectorAll("button")].find((each) => JSON.stringify(each.dataset) === purpose);
}

// A workload keeps its colour for as long as the page is open.
const COLOURS = 10;
const colours = new Map();

export function colourOf({ workload, stowage }) {
  if (!stowage) return "foreign";
  if (!colours.has(workload)) colours.set(workload, colours.size % COLOURS);
  return `colour-${colours.get(workload)}`;
}

export const podClass = (pod) => `pod ${pod.state} ${colourOf(pod)}${pod.canary ? " canary" : ""}`;
export const podState = (pod) => (pod.canary ? `${pod.state} canary` : pod.state);
export const podTarget = (pod) => ({ "data-namespace": pod.namespace, "data-pod": pod.name });
export const nodeLink = (name) => h("button", { class: "link", "data-node": name }, name);

export function podRow(pod) {
  const parts = [h("i", { class: podClass(pod) }), h("span", { class: "name" }, pod.name), h("small", {}, podState(pod))];
  return h("button", { class: "row", ...podTarget(pod) }, parts);
}

export function bar(percent, kind = "") {
  const fill = h("i", {});
  fill.style.width = `${Math.min(percent, 100)}%`;
  return h("span", { class: `bar ${kind}` }, fill);
}

export function gauge(name, { requested, percent }) {
  const value = percent === null ? requested : `${percent}%`;
  return h("div", { class: "gauge" }, h("span", {}, name), bar(percent ?? 0, percent >= 90 ? "tight" : ""), h("span", {}, value));
}
