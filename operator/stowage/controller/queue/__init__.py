"""Decides which workload is evaluated next, and for how long."""
