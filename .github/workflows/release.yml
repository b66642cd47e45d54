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

  build:
    strategy:
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: npm run demo
      - run: |
          npm pack
          mv forefold-*.tgz "forefold-$GITHUB_REF_NAME-$(node -p 'process.platform + "-" + process.arch').tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: forefold-*.tgz

  publish:
    needs: [deny, build]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" forefold-*.tgz --repo "$GITHUB_REPOSITORY" --draft
        env:
          GH_TOKEN: ${{ github.token }}
