"""Decides which pods should start and stop. Start at `workload`. Only `rebalance` looks at where pods could go."""
