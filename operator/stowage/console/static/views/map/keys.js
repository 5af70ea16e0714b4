// The whole map is one stop for the Tab key, and the arrow keys move within it.

const heads = () => [...document.querySelectorAll("#map .head")];
const tabStop = () => document.querySelector("#map .head[tabindex='0']");

const MOVES = {
  ArrowRight: (all, from) => all[all.indexOf(from) + 1],
  ArrowLeft: (all, from) => all[all.indexOf(from) - 1],
  ArrowDown: (all, from) => nearest(all, from, 1),
  ArrowUp: (all, from) => nearest(all, from, -1),
  Home: (all) => all[0],
  End: (all) => all.at(-1),
};

export function keepTabStop() {
  if (!tabStop()) document.querySelector("#map .head")?.setAttribute("tabindex", 0);
}

export function move(event) {
  if (!MOVES[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = MOVES[event.key](heads(), event.target.closest(".node").firstElementChild);
  if (!next) return;
  tabStop().tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

function nearest(all, from, direction) {
  const origin = from.parentElement.getBoundingClientRect();
  let [best, least] = [null, Infinity];
  for (const head of all) {
    const box = head.parentElement.getBoundingClientRect();
    const gap = direction > 0 ? box.top - origin.bottom : origin.top - box.bottom;
    const distance = gap * 4 + Math.abs(box.left - origin.left);
    if (gap >= 0 && distance < least) [best, least] = [head, distance];
  }
  return best;
}
