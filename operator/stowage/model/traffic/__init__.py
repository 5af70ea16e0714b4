"""The objects that bring requests to a workload: core Services, routes, and what routes refer to."""
