"""The cluster's programs, from conda-forge."""

from stowage.sandbox import packages

# Pinned here because only developers need them.
packages.VERSIONS.update({"actionlint": "1.7.12", "coredns": "1.8.4", "shellcheck": "0.11.0"})


def cluster_folders():
    return [
        packages.fetch(*packages.CONTROL_PLANE),
        packages.fetch("kubernetes-helm"),
        packages.fetch("kubernetes-node", "coredns"),
        packages.fetch("traefik"),  # The tests run where there is no route out, so they cannot fetch it.
    ]


def linters_folder():
    return packages.fetch("actionlint", "shellcheck")
