"""Converts Nomad job files, Swarm stacks and manifests to Kubernetes objects. Start reading at load.py."""
