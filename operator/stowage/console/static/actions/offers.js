// The buttons for what the server says can be done now.

import { hrefWith } from "../core/address.js";
import { h } from "../core/dom.js";
import { capital, sentence } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { freshness, stream } from "../core/stream.js";

export const OF_ROLLOUT = ["approve", "promote", "resume", "pause", "fail", "retry"];
export const DESTRUCTIVE = ["fail", "stop", "drain"];
export const labelOf = (action) => (action === "undrain" ? "End drain" : capital(action));

// `params` go into the address of the action's dialog. Nothing is offered on data that may be out of date.
export function actionButton({ action, refusal }, params = {}, { label = labelOf(action), primary = false } = {}) {
  if (!stream.status?.allowChanges) return null;
  const obstacle = freshness().state === "stale" || stream.problem ? "the page is out of date" : refusal;
  const open = () => {
    history.pushState({ opensDialog: true }, "", hrefWith({ action, ...params }));
    redraw();
  };
  const attributes = obstacle ? { "aria-disabled": "true", title: sentence(obstacle) } : { onclick: open };
  const kind = DESTRUCTIVE.includes(action) ? "destructive" : primary && !obstacle ? "primary" : null;
  return h("button", { key: action, type: "button", class: kind, ...attributes }, label);
}

export function refusals(offers) {
  const refused = stream.status?.allowChanges ? offers.filter((offer) => offer.refusal) : [];
  return refused.map(({ action, refusal }) =>
    h("p", { key: action, class: "quiet small" }, `${labelOf(action)} is not possible now: ${refusal}`),
  );
}

// After an automatic revert, the spec is still that of the version that failed. Retry is the way to run it again.
export function revertTargets(versions) {
  const failed = versions.find((each) => each.current)?.revert?.of;
  return versions.filter((each) => !each.current && each.version !== failed);
}
