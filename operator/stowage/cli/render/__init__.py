"""Prints the views that operations return."""
