"""A workload's spec, versions and results as plain data, and the manifests of its pods and claims."""
