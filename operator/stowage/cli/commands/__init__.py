"""The commands about workloads. A command parses its arguments, calls an operation and prints the result."""
