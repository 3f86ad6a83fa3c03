# SPDX-License-Identifier: BSD-2-Clause
# Not a test: ci/bench runs it.
executable('bench', 'bench.c', 'timing.c', dependencies: small_runner['standin'],
  export_dynamic: true)
