name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    name: ${{ matrix.part }}
    strategy:
      fail-fast: false
      matrix:
        part: [packages, corpus, faults, helm, pods]
    runs-on: ubuntu-24.04
    timeout-minutes: 350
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
      - name: Test with public data, and skip nothing
        # Installing the control plane and running real pods need root.
        run: sudo env "PATH=$PATH" "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false .ci/nightly ${{ matrix.part }}
