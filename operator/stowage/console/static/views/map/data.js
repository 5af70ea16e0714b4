// The map's stream, which the list of nodes also uses, and the search within it.

export const source = () => "api/map";

// An update holds only the nodes that changed. Those that did not stay the same objects.
export function merge(data, { nodes = [], ...rest }) {
  const byName = new Map([...(data?.nodes ?? []), ...nodes].map((node) => [node.name, node]));
  const merged = { ...data, ...rest };
  return { ...merged, nodes: merged.order.map((name) => byName.get(name)) };
}

// Every word of the query must occur in the node, or in the pod and its node together.
export function matcher(query = "") {
  const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
  const missing = (node) => {
    const text = [node.name, node.datacenter, node.rack, node.state, ...node.taints].join(" ").toLowerCase();
    return wanted.filter((word) => !text.includes(word));
  };
  const has = (pod, rest) => rest.every((word) => pod.name.includes(word) || pod.workload.toLowerCase().includes(word));
  return {
    pod: (pod, node) => has(pod, node ? missing(node) : wanted),
    node(node) {
      const rest = missing(node);
      return rest.length === 0 || node.pods.some((pod) => has(pod, rest));
    },
  };
}
