"""What the Kubernetes under test can do. STOWAGE_KUBERNETES_VERSION chooses it."""

import pytest

from stowage.sandbox.packages import KUBERNETES_VERSION

MINOR = int(KUBERNETES_VERSION.split(".")[1])


def since(minor, what):
    return pytest.mark.skipif(minor > MINOR, reason=f"{what} only since Kubernetes 1.{minor}")
