#!/usr/bin/env bash
# The earlier name of hack/kind.py, kept for scripts that call it.
exec python3 "$(dirname "$0")/kind.py" "$@"
