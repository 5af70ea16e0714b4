"""Converts the tasks of a Nomad group to a pod template."""
