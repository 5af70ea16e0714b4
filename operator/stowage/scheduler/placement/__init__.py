"""Chooses nodes for pods. Start at `allocate`. Nothing here knows about rollouts."""
