# SPDX-License-Identifier: BSD-2-Clause
# Not a test: ci/bench runs it.
executable('bench', 'bench.c', 'timing.c', dependencies: rigs['-standin'], export_dynamic: true)
