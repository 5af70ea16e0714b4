"""The snapshot of the cluster that an evaluation reads, and its indexes."""
