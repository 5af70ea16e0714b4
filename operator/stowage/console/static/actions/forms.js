// What each action asks of the user, and the request that the address's parameters stand for.

import { h } from "../core/dom.js";
import { OF_ROLLOUT, revertTargets } from "./offers.js";

export const ACTIONS = { workload: [...OF_ROLLOUT, "revert", "scale", "stop", "start"], node: ["drain", "undrain"] };
export const PARAMETERS = ["action", "deployment", "version", "count", "of", "deadline", "ignoreSystem"];

// Returns null while a value is still missing.
export function requestOf(target, { action, deployment, version, count, of, deadline, ignoreSystem }) {
  const request = { action, [target.type]: target.id };
  if (OF_ROLLOUT.includes(action)) return { ...request, deployment };
  if (action === "revert") return version ? { ...request, version: Number(version) } : null;
  if (action === "scale") return count ? { ...request, count: Number(count), group: of } : null;
  if (action === "drain") return { ...request, deadline, ignoreSystem: Boolean(ignoreSystem) };
  return request;
}

const labelled = (text, control) => h("label", {}, h("span", {}, text), control);

function select(name, chosen, options) {
  const option = ([value, text]) => h("option", { key: value, value, selected: String(value) === chosen }, text);
  return h("select", { name }, options.map(option));
}

// The fields are named after the address's parameters.
export function fieldsOf({ groups, versions }, params) {
  if (params.action === "scale") {
    const choices = groups.map(({ name, desired }) => [name, `${name} (now ${desired})`]);
    const count = { name: "count", type: "number", min: 0, required: true, autofocus: true, value: params.count };
    return [
      groups.length > 1 && labelled("Group", select("of", params.of, choices)),
      labelled(groups.length === 1 ? `Count (now ${groups[0].desired})` : "Count", h("input", count)),
    ];
  }
  if (params.action === "revert") {
    const earlier = revertTargets(versions);
    const text = ({ version, stable, state }) => `${version} (${stable ? "stable" : (state ?? "not stable")})`;
    return [
      labelled(
        "Version",
        select(
          "version",
          params.version,
          earlier.map((each) => [each.version, text(each)]),
        ),
      ),
    ];
  }
  if (params.action === "drain") {
    return [
      labelled(
        "Deadline",
        h("input", { name: "deadline", placeholder: "1h", autocomplete: "off", value: params.deadline }),
      ),
      h(
        "label",
        { class: "check" },
        h("input", { name: "ignoreSystem", type: "checkbox", checked: Boolean(params.ignoreSystem) }),
        "Leave system jobs",
      ),
    ];
  }
  return null;
}
