"""Manages Services and stacks as Docker Swarm's commands do."""
