# SPDX-License-Identifier: BSD-2-Clause
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      # Docker's default profile forbids userfaultfd and mount namespaces.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      # With micromamba, ci/test installs the two linters that Debian 12 lacks.
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ci/test
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: tap
          path: build/tap
