# SPDX-License-Identifier: BSD-2-Clause
# Not a test: ci/bench runs it.
executable('bench', 'bench.c', 'timing.c', dependencies: standin_cases,
  export_dynamic: true)
