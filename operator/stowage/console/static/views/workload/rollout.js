// A rollout: its steps, its old and new pods, the share of requests, and its analyses.

import { actionButton, OF_ROLLOUT, refusals } from "../../actions/offers.js";
import { h } from "../../core/dom.js";
import { count, duration, plural } from "../../core/format.js";
import { now } from "../../core/stream.js";
import { ago, bar, card, icon, prose, quiet } from "../../parts/basics.js";
import { stateBadge } from "../../parts/states.js";
import { analysis } from "./analysis.js";

const MOST_SQUARES = 40;
const isActive = (rollout) => ["running", "paused"].includes(rollout.state);

// After a revert, the rollout that failed comes first: it is what the user has to deal with.
export function rolloutCards({ summary, rollout, failedRollout, actions }) {
  const offers = actions.filter((offer) => OF_ROLLOUT.includes(offer.action));
  const ofFailed = (offer) => Boolean(failedRollout) && offer.action === "retry";
  const shared = { deployment: (rollout ?? failedRollout)?.id, said: summary.attention?.message };
  const others = offers.filter((offer) => !ofFailed(offer));
  return [
    failedRollout && rolloutCard(failedRollout, offers.filter(ofFailed), { ...shared, withPods: false }),
    rollout && rolloutCard(rollout, others, { ...shared, withPods: rollout.state !== "successful" }),
  ];
}

// `said` is the message that already stands at the top of the view.
function rolloutCard(rollout, offers, { deployment, said, withPods }) {
  const { version, state, message, created, revert, groups, analyses } = rollout;
  const primary = ["approve", "resume", groups.every((each) => !each.steps.length) && "promote"];
  const controls = offers.map((offer) =>
    actionButton(offer, { deployment }, { primary: primary.includes(offer.action) }),
  );
  return card(
    revert ? `Revert to version ${revert.to}, as version ${version}` : `Rollout of version ${version}`,
    { beside: [stateBadge(state), h("span", { class: "quiet" }, "began ", ago(created))], controls },
    // What a successful rollout says about its pods may no longer be true.
    state !== "successful" && message && message !== said && h("p", {}, prose(message)),
    refusals(offers),
    groups.map((group) => (withPods || group.steps.length > 0) && groupProgress(group, rollout, withPods)),
    analyses.length > 0 &&
      h(
        "div",
        { class: "analyses" },
        analyses.map((each) => analysis(each, groups.length > 1)),
      ),
  );
}

function groupProgress(group, rollout, withPods) {
  return h(
    "div",
    { key: group.name, class: "stack" },
    rollout.groups.length > 1 && h("h3", {}, `Group ${group.name}`),
    group.steps.length > 0 && steps(group, rollout),
    withPods &&
      h(
        "div",
        { class: "shares" },
        pods(group),
        isActive(rollout) && Number.isFinite(group.weight) && requests(group.weight),
      ),
    withPods && group.zones.length > 0 && quiet(`Zones so far: ${group.zones.join(", ")}`),
  );
}

function steps(group, rollout) {
  const promoted = group.steps.every((each) => ["done", "skipped"].includes(each.state)) && !rollout.awaitingPromotion;
  const rest = rollout.state === "successful" ? "done" : promoted ? "current" : "ahead";
  const step = (each) => stage(`Step ${each.number}`, each.state, terms(each), rollout, progress(each, rollout));
  return h(
    "ol",
    { class: "steps", "aria-label": "Steps" },
    group.steps.map(step),
    stage("Promotion", rest, "all pods", rollout, "In progress"),
  );
}

function stage(title, state, description, rollout, activity) {
  const stopped = {
    failed: ["error", "Failed here"],
    cancelled: ["idle", "Cancelled here"],
    paused: ["waiting", "Paused"],
  };
  const current = stopped[rollout.state] ?? [rollout.awaitingApproval ? "waiting" : "busy", activity];
  const ahead = ["idle", isActive(rollout) ? "To come" : "Not reached"];
  const [tone, word] = { done: ["good", "Done"], skipped: ["idle", "Skipped"], current, ahead }[state];
  return h(
    "li",
    { class: `${tone} ${state}`, "aria-current": state === "current" && "step" },
    h("div", {}, h("b", {}, title), " ", h("span", { class: "state" }, icon(tone), word)),
    h("span", { class: "quiet" }, description),
  );
}

function terms({ canary, weight, holdSeconds, approve }) {
  const canaries = String(canary).endsWith("%") ? `${canary} of pods` : plural(Number(canary), "canary", "canaries");
  const all = [
    canaries,
    Number.isFinite(weight) && `${weight}% of requests`,
    holdSeconds && `hold ${duration(holdSeconds)}`,
    approve && "approval",
  ];
  return all.filter(Boolean).join(" · ");
}

function progress({ number, holdEnds }, rollout) {
  const left = (Date.parse(holdEnds) - now()) / 1000;
  if (rollout.awaitingApproval === number) return "Needs approval";
  return left > 0 ? `${duration(left)} left` : "In progress";
}

function pods(group) {
  const version = (each) =>
    h(
      "li",
      { key: each.version, class: each.new ? "new" : "old" },
      h("span", {}, h("b", {}, each.new ? "New" : "Old"), ` version ${each.version}`),
      each.total > MOST_SQUARES ? bar((100 * each.ready) / each.total) : squares(each),
      h("span", { class: "quiet" }, ` ${count(each.ready)} of ${count(each.total)} ready`),
    );
  const versions = h("ul", { class: "versions" }, group.pods.map(version));
  return h(
    "section",
    { "aria-label": "Pods" },
    h("h3", {}, "Pods"),
    group.pods.length ? versions : quiet("There are none."),
  );
}

function squares({ total, ready, canaries }) {
  const square = (_, position) =>
    h("i", { class: `pod ${position < ready ? "ready" : "unready"}${position < canaries ? " canary" : ""}` });
  return h("span", { class: "pods", "aria-hidden": "true" }, Array.from({ length: total }, square));
}

function requests(weight) {
  const part = (kind, percent) => percent > 0 && h("i", { class: kind, style: { "flex-grow": percent } });
  return h(
    "section",
    { "aria-label": "Requests" },
    h("h3", {}, "Requests"),
    h("div", { class: "split", "aria-hidden": "true" }, part("new", weight), part("old", 100 - weight)),
    h(
      "p",
      { class: "ends" },
      h("span", {}, h("b", {}, `${weight}%`), " to canaries "),
      h("span", {}, h("b", {}, `${100 - weight}%`), " to stable pods"),
    ),
  );
}
