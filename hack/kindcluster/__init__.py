"""The parts of hack/kind.py. They need only the standard library."""
