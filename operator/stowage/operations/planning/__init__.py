"""Runs the scheduler on a copy of a cluster or on a snapshot file: plan, explain, simulate and rebalance."""
