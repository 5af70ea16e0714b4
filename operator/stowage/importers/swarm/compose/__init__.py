"""Reads Compose files: interpolation, merging, and values that know their line."""
