#!/usr/bin/env bash
# The same as hack/kind.py.
exec python3 "$(dirname "$0")/kind.py" "$@"
