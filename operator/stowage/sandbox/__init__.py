"""Runs a real control plane on loopback, with simulated nodes. It needs neither root nor Docker."""

import sys

from stowage.errors import StowageError

USE_KIND = "Start a cluster with kind (https://kind.sigs.k8s.io) instead, and install Stowage there."

# The other modules cannot even be imported on Windows.
if sys.platform == "win32":
    raise StowageError(f"the sandbox does not run on Windows. {USE_KIND}")
