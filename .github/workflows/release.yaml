name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # First, so that a wrong tag fails in a minute and not after the tests.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      image: ${{ steps.build.outputs.image }}
      charts: ${{ steps.build.outputs.charts }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - id: build
        env:
          REGISTRY: ${{ vars.CONTAINER_REGISTRY }}
        run: |
          : "${REGISTRY:?set the repository variable CONTAINER_REGISTRY, as CONTRIBUTING.md says}"
          make install
          .venv/bin/python hack/release.py "$GITHUB_REF_NAME" --registry "$REGISTRY" --repository "$GITHUB_REPOSITORY" \
            >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
          if-no-files-found: error

  test:
    needs: build
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: [build, test]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.build.outputs.image }}
      CHARTS: ${{ needs.build.outputs.charts }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - uses: azure/setup-helm@v5
        with:
          version: v4.2.0
      - uses: docker/setup-qemu-action@v4
        with:
          platforms: arm64
      - uses: docker/setup-buildx-action@v4
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v4
        with:
          registry: ${{ vars.CONTAINER_REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # The image goes first, since the chart names it.
      - run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE"
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          --label "org.opencontainers.image.revision=$GITHUB_SHA" .
      - run: helm push dist/stowage-*.tgz "$CHARTS"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
          --notes "To install: \`helm install stowage $CHARTS/stowage --version ${GITHUB_REF_NAME#v}
          --namespace stowage-system --create-namespace\`"
