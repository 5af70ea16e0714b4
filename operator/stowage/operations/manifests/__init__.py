"""Applies, compares and redacts Kubernetes objects of any kind."""
