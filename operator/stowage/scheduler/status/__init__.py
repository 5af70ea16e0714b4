"""Reports how a workload stands: its counts, conditions, warnings and events."""
