"""Simulates the kubelet of every Node that is labelled as simulated. No container runs."""
