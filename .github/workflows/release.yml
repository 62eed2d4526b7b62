name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Install the toolchain
        run: |
          rustup default 1.95
          rustup target add aarch64-unknown-linux-gnu {x86_64,aarch64}-unknown-linux-musl
          sudo apt-get update
          sudo apt-get install -y rpm
      - name: Test
        run: cargo test --locked
      - name: Package
        run: |
          scripts/package dist
          test -e "dist/nodeready-${GITHUB_REF_NAME#v}-x86_64.tar.gz"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
