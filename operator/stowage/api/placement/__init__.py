"""The rules about nodes that a spec can state, and what each one means."""
