name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  deny:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2

  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: npm run package
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: forefold-*.tgz

  check:
    needs: package
    strategy:
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          name: package
      - run: |
          tar -xzf forefold-*.tgz
          platform=$(node -p 'process.platform + "-" + process.arch')
          package/dist/forefold check package/dist/"$platform"/plugins/*
          node -e "new (require('./package/dist/$platform/forefold.$platform.node').Host)([])"

  publish:
    needs: [deny, check]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: package
      - run: gh release create "$GITHUB_REF_NAME" forefold-*.tgz --repo "$GITHUB_REPOSITORY" --draft
        env:
          GH_TOKEN: ${{ github.token }}
