// Says what came of the last action, until the user dismisses it or goes to another view.

import { h, render } from "../core/dom.js";
import { redraw } from "../core/redraw.js";

const place = document.getElementById("outcome");
const BRIEF_MS = 8000;
let outcome = null;
let timer = null;
let subjectShown = null;

// A plain success is `brief`, so that it does not stand in green over a rollout that has failed since.
export function showOutcome(content, { brief = false } = {}) {
  clearTimeout(timer);
  if (brief) timer = setTimeout(() => showOutcome(null), BRIEF_MS);
  outcome = content;
  redraw();
}

export function drawOutcome(subject) {
  if (subject !== subjectShown) outcome = null;
  subjectShown = subject;
  render(
    place,
    outcome
      ? [h("div", { class: "stack" }, outcome), h("button", { onclick: () => showOutcome(null) }, "Dismiss")]
      : [],
  );
}
