# A tag such as v0.2.0 tests and builds on each system, and drafts a release. Run by hand, it drafts none.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      # So that no C runtime need be installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      CC_aarch64_unknown_linux_musl: musl-gcc
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y musl-tools
      - run: rustup update stable && rustup default stable && rustup target add "$TARGET"
      - run: cargo test --release --locked --target "$TARGET"
      - run: cargo build --release --locked --target "$TARGET"
      - name: Check the version against the tag
        if: github.ref_type == 'tag'
        run: test "$("target/$TARGET/release/waystation" --version)" = "waystation ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          name=waystation-$TARGET
          mkdir "$name" dist
          cp -r README.md README.zh-CN.md LICENSE docs "$name"
          if [ "$RUNNER_OS" = Windows ]; then
            cp "target/$TARGET/release/waystation.exe" install/*.ps1 "$name"
            7z a "dist/$name.zip" "$name"
          else
            cp "target/$TARGET/release/waystation" install/install.sh "$name"
            tar czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: dist/*

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
          path: dist
      - name: Build the npm packages, the plugin and the registry's entry
        run: |
          mkdir programs
          for archive in dist/*.tar.gz; do tar xzf "$archive" -C programs; done
          unzip -q dist/*.zip -d programs
          node packaging/build.mjs "$GITHUB_REPOSITORY" programs dist
      - run: cd dist && sha256sum waystation-* server.json >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
