// Says what came of the last action, until the user dismisses it or goes to another view.

import { h, render } from "../core/dom.js";
import { redraw } from "../core/redraw.js";

const place = document.getElementById("outcome");
let outcome = null;
let subjectShown = null;

export function showOutcome(content) {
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
