# SPDX-License-Identifier: BSD-2-Clause
program = executable('program', 'program.c', dependencies: standin_cases,
  export_dynamic: true)
if not sanitized and with_valgrind and with_hooks
  test('tools', find_program('run.sh'), depends: [program, plugin], kwargs: native_test)
endif
