"""Decides how core Services and routes follow a rollout, so that they fit every version that runs."""
