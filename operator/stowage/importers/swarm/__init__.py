"""Converts Swarm stacks, in Compose 3 or the Compose specification. Start reading at stack.py."""
