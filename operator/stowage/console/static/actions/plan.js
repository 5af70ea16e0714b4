// Shows an action's plan, or why there is none.

import { h } from "../core/dom.js";
import { capital, count, sentence } from "../core/format.js";
import { notice, quiet } from "../parts/basics.js";
import { differences } from "../parts/records.js";

const MOVES_SENT = 50;
const POD_COUNTS = { place: "to place", stop: "to stop", preempt: "to preempt", blocked: "with no room" };
const FAILURES = {
  forbidden: "Refused by Kubernetes.",
  "read-only": "This console is read-only.",
  refused: "Refused.",
  changed: "This plan is out of date.",
  unfinished: "The change stopped partway.",
  invalid: "That is not valid.",
};

export function planOf({ effects, changes, pods, moves, warnings, command }) {
  const counts = Object.entries(POD_COUNTS).filter(([key]) => pods?.[key]);
  return h(
    "section",
    { class: "plan", "aria-label": "Plan" },
    h("p", {}, effects.map(sentence).join(" ")),
    warnings.map((text) => notice("warning", "", sentence(text))),
    changes.length > 0 && differences(changes),
    counts.length > 0 &&
      h("p", {}, h("b", {}, "Pods: "), counts.map(([key, text]) => `${count(pods[key])} ${text}`).join(", ")),
    moves.length > 0 && h("ul", { class: "moves", tabindex: 0, "aria-label": "Pods" }, moves.map(move)),
    moves.length > 0 &&
      quiet(
        moves.length >= MOVES_SENT && `These are the first ${moves.length}. `,
        "The operator decides again when it acts.",
      ),
    quiet("The same in a terminal: ", h("code", {}, command)),
  );
}

function move({ verb, name, node, to }) {
  const where = [node && `${to ? "from" : "on"} ${node}`, to && `to ${to}`].filter(Boolean).join(" ");
  return h("li", {}, h("b", {}, capital(verb)), " ", h("span", {}, name, " ", h("span", { class: "quiet" }, where)));
}

// A change whose answer was lost may have been made, so the page must not say that it was not.
export function failureOf({ error, code, confirmed }) {
  const isUncertain = confirmed && !FAILURES[code] && code !== "not-found";
  const done = code === "unfinished" ? "Some of it is stored." : isUncertain && "The change may have been made.";
  const effect = done ? `${done} Check before you try again.` : "Nothing was changed.";
  return notice("error", FAILURES[code] ?? "That did not work.", sentence(error), " ", effect);
}
