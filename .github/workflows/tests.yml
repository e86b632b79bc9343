name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    name: ${{ matrix.os }}, ${{ matrix.versions }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, versions: requirements.txt}
          - {os: macos-latest, versions: requirements.txt}
          - {os: windows-latest, versions: requirements.txt}
          - {os: ubuntu-latest, versions: .github/oldest.txt}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: ${{ matrix.versions }}
      - name: Install software OpenGL, Qt's libraries and the DICOM validator
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends libegl1 libegl-mesa0 libgl1 \
            libgl1-mesa-dri libopengl0 libfontconfig1 libxext6 fonts-dejavu-core dicom3tools
      - run: python -m pip install -r ${{ matrix.versions }} -e .
      - name: Style and types
        if: runner.os == 'Linux' && matrix.versions == 'requirements.txt'
        run: ruff check && ruff format --check && mypy
      - name: Tests
        run: pytest
        env:
          # The Slicer host needs slicer-core's own VTK, and draws through Linux's EGL.
          PYTEST_ADDOPTS: >-
            ${{ (runner.os != 'Linux' || matrix.versions != 'requirements.txt')
            && '--ignore=Testing/slicer_modules' || '' }}
