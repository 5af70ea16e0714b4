"""Finds the volumes for a pod's claims, and the nodes that can reach them."""
