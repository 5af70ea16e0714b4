#!/usr/bin/env bash
# Install the Debian packages that hack/cluster.py and the browser tests need, if any is missing. Needs root.
set -euo pipefail

packages=(
    buildah ca-certificates chromium containerd containernetworking-plugins curl iproute2 iptables mmdebstrap openssl
    runc
)

installed=$(dpkg-query --show --showformat='${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed || true)
if ((installed < ${#packages[@]})); then
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
fi
