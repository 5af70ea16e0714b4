// The dialog of an action. It opens when the address names one, asks for a plan, and runs that plan once confirmed.

import { amend, url } from "../core/address.js";
import { post } from "../core/api.js";
import { h, render } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { freshness } from "../core/stream.js";
import { notice, quiet } from "../parts/basics.js";
import { ACTIONS, fieldsOf, PARAMETERS, requestOf } from "./forms.js";
import { DESTRUCTIVE, labelOf } from "./offers.js";
import { showOutcome } from "./outcome.js";
import { failureOf, planOf } from "./plan.js";

const dialog = document.getElementById("action");
// One try at an action: its `request`, and its `plan` or `failure`. `waiting` says for what. A reply to an earlier
// try changes only that try.
let attempt = null;

// `target` is the workload or node on screen: {type, id, name}, and a workload's `rollout`, `groups` and `versions`.
export function drawDialog(target, params) {
  if (!target || !ACTIONS[target.type].includes(params.action)) {
    attempt = null;
    dialog.close();
    render(dialog, []);
    return;
  }
  const request = requestOf(target, params);
  if (!attempt || JSON.stringify(request) !== JSON.stringify(attempt.request)) plan(request);
  render(dialog, content(target, params));
  if (!dialog.open) dialog.showModal();
}

function content(target, params) {
  const { action } = params;
  const fields = fieldsOf(target, params);
  const stale = freshness().state === "stale";
  const ready = attempt.plan && !attempt.waiting && !stale;
  const confirmation = {
    class: DESTRUCTIVE.includes(action) ? "primary destructive" : "primary",
    "aria-disabled": !ready && "true",
  };
  return [
    h("h2", { id: "action-title" }, attempt.plan?.title ?? `${labelOf(action)} ${target.name}`),
    fields &&
      h("form", { key: `${action} form`, onsubmit: submit, oninput: edit }, fields, h("button", {}, "Show plan")),
    h(
      "div",
      { "aria-live": "polite", class: "stack" },
      attempt.plan && planOf(attempt.plan),
      attempt.failure && failureOf(attempt.failure),
      attempt.waiting && quiet(attempt.waiting),
      stale && notice("error", "The page is stale.", "Nothing can be confirmed until it is live again."),
    ),
    h(
      "footer",
      {},
      // The focus starts here or in a field, so that a second Enter confirms nothing.
      h("button", { onclick: close, autofocus: true }, attempt.failure || attempt.confirmed ? "Close" : "Cancel"),
      attempt.failure && !fields && h("button", { onclick: () => planAgain(target, params) }, "Plan again"),
      h("button", { ...confirmation, onclick: ready ? confirm : null }, labelOf(action)),
    ),
  ];
}

async function plan(request) {
  const own = (attempt = { request, waiting: request && "Planning…" });
  if (!request) return;
  redraw();
  const { answer, ...failure } = await post("api/plans", request);
  Object.assign(own, { waiting: null }, answer ? { plan: answer } : { failure });
  redraw();
}

// The rollout that the button was for may have been followed by another, such as its revert.
function planAgain({ rollout }, { deployment }) {
  attempt = null;
  amend({ deployment: deployment && (rollout?.id ?? deployment) });
}

async function confirm() {
  const own = Object.assign(attempt, { waiting: "Making the change…", confirmed: true });
  redraw();
  const { answer, ...failure } = await post(url(["api", "plans", own.plan.id]), {});
  if (answer) {
    const warnings = answer.warnings.map((text) => notice("warning", "", text));
    showOutcome([notice("good", "", answer.message), warnings], { brief: !warnings.length });
    if (own === attempt) close();
    return;
  }
  Object.assign(own, { waiting: null, plan: null, failure: { ...failure, confirmed: true } });
  if (own !== attempt) showOutcome(failureOf(own.failure)); // The dialog was closed in the meantime.
  redraw();
}

// A plan is for the values that it was made with, so typing withdraws it.
function edit() {
  attempt = { request: attempt.request };
  redraw();
}

function submit(event) {
  event.preventDefault();
  const fields = [...event.target.elements].filter((field) => field.name);
  const values = new FormData(event.target);
  attempt = null;
  amend(Object.fromEntries(fields.map(({ name }) => [name, values.get(name)?.trim()])));
}

function close() {
  if (history.state?.opensDialog) {
    history.replaceState({ ...history.state, opensDialog: false }, ""); // A second click must not go back further.
    history.back();
  } else {
    amend(Object.fromEntries(PARAMETERS.map((name) => [name, null])));
  }
}

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  close();
});
