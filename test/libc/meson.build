# SPDX-License-Identifier: BSD-2-Clause
foreach runner : runners
  program = executable('kinds' + runner['suffix'], 'kinds.c', dependencies: runner['client'])
endforeach
test('libc-kinds', program, kwargs: native_test)
