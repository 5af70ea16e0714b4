"""The rules that exclude nodes."""
