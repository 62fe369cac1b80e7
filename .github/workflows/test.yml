name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test-all:
    runs-on: ubuntu-latest
    # The system that the project is tested on, and the compiler whose rustdoc JSON the interface check reads.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: cargo xtask test-all
