"""Writes a plan to the API server. Start at `executor`."""
