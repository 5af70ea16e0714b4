"""Sorts a workload's pods into groups and slots, and works out the state of each."""
