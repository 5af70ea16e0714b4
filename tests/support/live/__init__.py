"""Helpers for tests that have a real API server."""
