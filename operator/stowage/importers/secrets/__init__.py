"""Keeps confidential values in Secrets. docs/secrets.md describes what users see."""
