"""The commands about nodes, namespaces and the cluster as a whole."""
