name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag must be the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make dist IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}"
      - uses: actions/upload-artifact@v4
        with: {name: linux, path: dist}

  macos:
    runs-on: macos-15
    strategy:
      matrix:
        include:
          - {arch: arm64, target: aarch64-apple-darwin}
          - {arch: amd64, target: x86_64-apple-darwin}
    env:
      ARCH: ${{ matrix.arch }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target "$TARGET" && rustup default 1.95
      - run: cargo build --locked --release --target "$TARGET"
      - run: tar -czf "arnhook-${GITHUB_REF_NAME#v}-darwin-$ARCH.tar.gz" -C "target/$TARGET/release" arnhook
      - uses: actions/upload-artifact@v4
        with: {name: "darwin-${{ matrix.arch }}", path: "arnhook-*.tar.gz"}

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For signing without a key.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: sigstore/cosign-installer@v3
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Push and sign the image and the chart
        shell: bash
        run: |
          tests/tools/install crane helm3
          PATH=$PWD/.tools/crane/bin:$PWD/.tools/helm3/bin:$PATH
          version=${GITHUB_REF_NAME#v} repository=ghcr.io/${GITHUB_REPOSITORY,,}
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          mkdir image && tar -xf "dist/arnhook-$version-image.tar" -C image
          crane push image "$repository:$version"
          helm push "dist/arnhook-$version.tgz" "oci://$repository/charts"
          for name in "$repository" "$repository/charts/arnhook"; do
            cosign sign --yes "$name@$(crane digest "$name:$version")"
          done
      - name: Sign the checksums, and make the release
        working-directory: dist
        run: |
          sha256sum arnhook-* >SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes -- *
