"""The operator: it feeds the cache, queues evaluations and executes plans. Start at `handlers`, then `leader`."""
