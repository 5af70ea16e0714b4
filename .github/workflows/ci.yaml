name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # The oldest that the chart admits, and the newest on conda-forge.
        kubernetes: [1.30.3, 1.34.3]
    env:
      STOWAGE_KUBERNETES_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint test
      - run: .venv/bin/pytest -q tests/hack/test_kind.py tests/packaging/test_release.py

  e2e-kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        workers: [0, 3]
    env:
      STOWAGE_KIND_WORKERS: ${{ matrix.workers }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v5
        with:
          version: v4.2.0
      # The node image that hack/kind.py pins was published with this release.
      - uses: helm/kind-action@v1
        with:
          version: v0.31.0
          kubectl_version: v1.34.3
          install_only: true
      # All nodes share these limits.
      - run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: make e2e-kind
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: kind-logs-${{ matrix.workers }}-workers
          path: build/kind-logs
