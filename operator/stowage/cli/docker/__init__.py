"""The commands, flags and output formats that keep Docker's spelling."""
