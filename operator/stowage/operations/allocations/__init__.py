"""Looks at allocations, which are the pods that Stowage schedules, and acts on their tasks."""
