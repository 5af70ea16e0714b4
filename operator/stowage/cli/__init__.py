"""The `stowage` command. `commands` and `docker` parse arguments and call an operation; `render` prints the result."""
