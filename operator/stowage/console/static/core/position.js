// Looks after the focus and the scroll position. A new view starts at its heading, and Back returns to where the user
// was.

const visits = new Map(); // By the number of a step in the history.
let lastStep = Date.now(); // The history outlives a reload, so numbers must not start again.
let current = {};
let moved = false;
let focused = null;

// `place` names the view, its tab and its page.
export function beforeDrawing(place) {
  focused = document.activeElement;
  if (!history.state?.step) history.replaceState({ ...history.state, step: ++lastStep }, "");
  if (current.place && place !== current.place) {
    visits.set(current.step, { top: scrollY, link: focused.getAttribute("href") });
    moved = true;
  }
  current = { place, step: history.state.step };
}

export function afterDrawing(view, isLoaded) {
  if (moved && isLoaded) {
    moved = false;
    const { top = 0, link } = visits.get(current.step) ?? {};
    if (!document.activeElement.matches("input, main *")) focus(view, link);
    scrollTo(0, top);
  } else if (!moved && !focused.isConnected) {
    focus(view, focused.getAttribute("href")); // A row has gone to another table, or a button is no longer offered.
  }
}

function focus(view, link) {
  const same = link && view.querySelector(`[href="${CSS.escape(link)}"]`);
  (same || view.querySelector("h1"))?.focus({ preventScroll: true });
}

history.scrollRestoration = "manual";
