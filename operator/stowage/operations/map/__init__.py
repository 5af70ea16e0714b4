"""The map of a cluster, which `stowage map` and the web console both show."""
