"""Ranks the nodes that pass the filters."""
