# Builds the release files and keeps them as artifacts of the run. Nothing is published.
name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [".github/**", "Cargo.*", "pyproject.toml", "src/**"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: ${{ matrix.target }}
    # Each wheel is built on its own kind of machine, so that it can be run there too.
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, architecture: x64 }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, architecture: arm64 }
          - { runner: macos-15-intel, target: x86_64-apple-darwin, architecture: x64 }
          - { runner: macos-15, target: aarch64-apple-darwin, architecture: arm64 }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, architecture: x64 }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc, architecture: arm64 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          architecture: ${{ matrix.architecture }}
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --locked --out dist
          manylinux: "2014"
          rust-toolchain: stable
      - name: Run the wheel on the oldest Python
        run: |
          python -m pip install --only-binary :all: dist/*-abi3-*.whl
          python -I .github/smoke.py
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
          architecture: ${{ matrix.architecture }}
      - name: Run the same wheel on a newer Python
        run: |
          python -m pip install --only-binary :all: dist/*-abi3-*.whl
          python -I .github/smoke.py
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.target }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Build from the source distribution and run it
        run: |
          python -m pip install dist/*.tar.gz
          python -I .github/smoke.py
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
