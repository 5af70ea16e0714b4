"""A workload's spec, versions and results as plain data, and the pods and claims that they stand for."""
