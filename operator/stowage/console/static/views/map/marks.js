// Gives each workload on the map a mark that no other has: a few characters, and a colour while those last.
// A workload keeps its mark for as long as it has pods.

const COLOURS = 10;
const { compare } = new Intl.Collator("en", { numeric: true });
const marks = new Map();

export const markOf = (workload) => marks.get(workload);

// Returns the workloads that have pods on these nodes: Stowage's first, and the largest first.
export function assignMarks(nodes) {
  const found = new Map();
  for (const { workload, stowage } of nodes.flatMap((node) => node.pods)) {
    if (!found.has(workload)) found.set(workload, { workload, stowage, pods: 0 });
    found.get(workload).pods += 1;
  }
  for (const workload of marks.keys()) if (!found.has(workload)) marks.delete(workload);
  const sorted = [...found.values()].sort(
    (a, b) => b.stowage - a.stowage || b.pods - a.pods || compare(a.workload, b.workload),
  );

  const taken = new Set([...marks.values()].flatMap(({ text, colour }) => [text, colour]));
  const colours = Array.from({ length: COLOURS }, (_, number) => `colour-${number}`).filter((each) => !taken.has(each));
  const numbers = new Map();
  for (const { workload, stowage } of sorted.filter((each) => !marks.has(each.workload))) {
    const text = freeText(workload.split("/")[2], taken, numbers);
    taken.add(text);
    marks.set(workload, { text, colour: stowage ? (colours.shift() ?? "plain") : "foreign" });
  }
  return sorted;
}

// The name's first character with one of its others, or else with a number.
function freeText(name, taken, numbers) {
  const [first, ...others] = name.replace(/[^a-z0-9]/gi, "") || "?";
  let text = (others.length ? others : [""]).map((other) => first + other).find((each) => !taken.has(each));
  while (!text || taken.has(text)) {
    numbers.set(first, (numbers.get(first) ?? 1) + 1);
    text = first + numbers.get(first).toString(36);
  }
  return text;
}
