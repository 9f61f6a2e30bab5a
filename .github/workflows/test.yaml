name: Test

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Build, lint and test
        # The tests with real pods need root.
        run: sudo env "PATH=$PATH" "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false .ci/run

  race:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Test the engine and the servers for data races
        # Installing the control plane needs root.
        run: sudo env "PATH=$PATH" "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false .ci/race

  start:
    name: Start on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Render with no cluster
        run: |
          go install ./cmd/davit
          davit render bookshop --catalog examples/catalog | grep 'kind: Deployment'
          davit render examples/stacks/hello | grep 'kind: Deployment'
