name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # Ubuntu has Chromium only as a snap, and some tests need root.
      image: debian:12
      # The tests make namespaces and boot systemd. Their overlay mounts cannot lie on the container's own.
      options: --privileged --init --volume /tmp
    env:
      LANG: C.UTF-8
    steps:
      - name: Install what .ci/run expects
        run: |
          apt-get update -qq
          DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            ca-certificates gcc git libc6-dev make openssl
          # The checkout belongs to the runner's user, and .ci/check-install clones it as root.
          git config --system --add safe.directory '*'
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - run: .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install build 'cibuildwheel==4.*'
      - run: python -m build --sdist
      - name: Build wheels from the source archive, so that a file missing from it shows
        run: cibuildwheel dist/*.tar.gz
        env:
          CIBW_BUILD: cp31[1-4]-manylinux_*
          # A core that fails to compile does not fail the build.
          CIBW_TEST_COMMAND: >-
            tbwatch --version | grep -x 'decoder: compiled' && python -c 'import tbwatch.sinks.rows._core'
