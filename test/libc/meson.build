# SPDX-License-Identifier: BSD-2-Clause
program = executable('kinds', 'kinds.c', dependencies: client_cases)
test('libc-kinds', program, kwargs: native_test)
