# SPDX-License-Identifier: BSD-2-Clause
# run.sh builds these with clang; here they get the project's warnings and lint.
static_library('fuzz-targets', 'maps.c', 'settings.c', include_directories: monitor_headers)
test('fuzz', find_program('run.sh'), kwargs: native_test)
