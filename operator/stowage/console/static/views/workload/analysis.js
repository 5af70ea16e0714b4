// One analysis of a rollout, with a plot of its measurements against its bounds.
// Positions are percentages, so the plot stretches while its text and marks keep their size.

import { h } from "../../core/dom.js";
import { clock, measure, plural } from "../../core/format.js";
import { quiet } from "../../parts/basics.js";
import { stateBadge } from "../../parts/states.js";

const { isFinite } = Number;

export function analysis(each, withGroup) {
  const { group, name, kind, query, result, message, value, breaches, failures, series } = each;
  const title = withGroup ? `${name} of ${group}` : name;
  const tally = `${plural(breaches, "breach", "breaches")}, fails at ${failures}`;
  return h(
    "section",
    { key: `${group}/${name}`, class: "analysis", "aria-label": `Analysis ${title}` },
    h(
      "header",
      {},
      h("h3", {}, title),
      stateBadge(result),
      isFinite(value) && h("b", { class: "value" }, measure(value)),
    ),
    kind === "query" && (series.length ? plot(each) : quiet("Nothing is measured yet.")),
    message && result !== "pass" && h("p", {}, message),
    h(
      "footer",
      { class: "small" },
      h(
        "span",
        { class: "quiet" },
        [kind === "pod" ? "A pod that must succeed" : bounds(each), tally].filter(Boolean).join(" · "),
      ),
      query && h("details", {}, h("summary", {}, "Query"), h("pre", {}, query)),
    ),
  );
}

function bounds({ min, max, maxRatio, baseline }) {
  const old = isFinite(baseline) ? `the old version's ${measure(baseline)}` : "the old version";
  const all = [
    isFinite(min) && `min ${measure(min)}`,
    isFinite(max) && `max ${measure(max)}`,
    isFinite(maxRatio) && `max ${maxRatio} × ${old}`,
  ];
  return all.filter(Boolean).join(", ");
}

function plot({ series, min, max }) {
  const { x, y } = scales(series, [min, max]);
  const line = (kind, x1, y1, x2, y2) => h("line", { class: kind, x1, y1, x2, y2 });
  const joined = (key) => (point, position) => {
    const before = series[position - 1];
    return (
      isFinite(before?.[key]) && isFinite(point[key]) && line(key, x(before), y(before[key]), x(point), y(point[key]))
    );
  };
  const label = (text, value, side, shift) =>
    h(
      "text",
      { x: side === "end" ? "100%" : 0, y: y(value), dy: shift, "text-anchor": side },
      `${text} ${measure(value)}`,
    );
  const bound = (text, value, shift) =>
    isFinite(value) && [line("limit", 0, y(value), "100%", y(value)), label(text, value, "start", shift)];
  const limited = series.filter((point) => isFinite(point.limit));
  const last = limited.at(-1);
  return h(
    "figure",
    { class: "plot" },
    h(
      "svg",
      { role: "img", "aria-label": summary(series) },
      bound("max", max, -5),
      bound("min", min, 13),
      series.map(joined("limit")),
      last && [
        line("limit", limited.length > 1 ? x(last) : 0, y(last.limit), "100%", y(last.limit)),
        label("limit", last.limit, "end", -5),
      ],
      series.map(joined("value")),
      series.map((point) => mark(point, x(point), isFinite(point.value) ? y(point.value) : "100%")),
    ),
    h(
      "figcaption",
      { class: "ends quiet small" },
      h("span", {}, clock(series[0].time)),
      series.length > 1 && h("span", {}, clock(series.at(-1).time)),
    ),
  );
}

// The vertical scale includes zero and every bound, so that the distance to a bound can be seen.
function scales(series, fixed) {
  const values = [0, ...fixed, ...series.flatMap(({ value, limit }) => [value, limit])].filter(isFinite);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [start, end] = [Date.parse(series[0].time), Date.parse(series.at(-1).time)];
  return {
    x: ({ time }) => `${end > start ? 2 + (96 * (Date.parse(time) - start)) / (end - start) : 50}%`,
    y: (value) => `${94 - (76 * (value - low)) / (high - low || 1)}%`,
  };
}

// A pass is a dot, a breach a cross, and a gap in the data a ring on the axis.
function mark({ time, value, result }, x, y) {
  const shape = result === "breach" ? h("path", { d: "M-4-4l8 8M4-4l-8 8" }) : h("circle", { r: 2.5 });
  const text = `${clock(time)}: ${isFinite(value) ? measure(value) : "no data"}, ${result}`;
  return h("svg", { x, y, class: `mark ${result}`, "aria-hidden": "true" }, h("title", {}, text), shape);
}

function summary(series) {
  const values = series.map((point) => point.value).filter(isFinite);
  const range = values.length
    ? `from ${measure(Math.min(...values))} to ${measure(Math.max(...values))}`
    : "without data";
  const breaches = series.filter((point) => point.result === "breach").length;
  return `${plural(series.length, "measurement")} ${range}, with ${plural(breaches, "breach", "breaches")}`;
}
