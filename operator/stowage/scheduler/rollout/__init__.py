"""Measures a rollout's progress, and moves it to its next state."""
