// Views describe elements with `h`, and `render` changes only what differs. An element that stays keeps its focus,
// scroll position, selection and typed value. Strings become text nodes or attribute values, and never markup.

const SVG = "http://www.w3.org/2000/svg";
const descriptions = new WeakMap();
const childrenByKey = new WeakMap();
let selected = null;

// `key` identifies an element in a list, `on…` sets a handler, and `style` is an object of CSS properties.
// Children may be nested in arrays. Those that are null, undefined, false or "" are left out.
export const h = (tag, attributes, ...children) => ({ tag, attributes, children });

export function render(parent, children) {
  const before = childrenByKey.get(parent) ?? new Map();
  const after = new Map();
  for (const [key, child] of keyed(children, "")) {
    const unique = after.has(key) ? `${key}#${after.size}` : key;
    after.set(unique, update(before.get(unique) ?? create(child, parent), child));
  }
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  arrange(parent, after.values());
  childrenByKey.set(parent, after);
}

// A child that is left out still has its position, so its coming and going does not disturb its siblings.
function keyed(children, path, found = []) {
  children.forEach((child, position) => {
    if (Array.isArray(child)) keyed(child, `${path}${position}.`, found);
    else if (child || child === 0) found.push([`${path}${child.attributes?.key ?? position} ${child.tag}`, child]);
  });
  return found;
}

function create({ tag }, parent) {
  if (!tag) return document.createTextNode("");
  return tag === "svg" || parent.namespaceURI === SVG
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
}

function update(node, description) {
  const previous = descriptions.get(node);
  if (previous === description) return node;
  descriptions.set(node, description);
  if (!description.tag) {
    node.data = description;
    return node;
  }
  const old = previous?.attributes ?? {};
  for (const name in { ...old, ...description.attributes }) {
    if (old[name] !== description.attributes[name]) setAttribute(node, name, description.attributes[name]);
  }
  render(node, description.children);
  return node;
}

function setAttribute(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) element[name] = value;
  else if (name === "style") for (const property in value) element.style.setProperty(property, value[property]);
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

// Moving an element would drop the focus or selection within it, so the others move around such an element.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const isInUse = (node) => node.contains(document.activeElement) || node.contains(selected);

// Asking for the selection while drawing would make the browser lay the page out each time.
document.addEventListener("selectionchange", () => {
  selected = getSelection().anchorNode;
});
