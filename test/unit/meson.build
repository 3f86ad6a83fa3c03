# SPDX-License-Identifier: BSD-2-Clause
unit = executable('unit', 'maps.c', 'range.c', 'ranges.c', 'settings.c', 'tree.c',
  '../../monitor/vma/parse.c', '../../monitor/base/tree.c', '../../prov/ranges.c', settings_source,
  include_directories: [monitor_headers, include_directories('../../prov')],
  dependencies: [criterion, threads],
)
if get_option('b_sanitize') == 'thread'
  test('unit', find_program('echo'), kwargs: native_test,
    args: 'ok - all # SKIP Criterion does not start under ThreadSanitizer')
else
  test('unit', unit, args: ['--tap=-', '--quiet', '--jobs=1'], kwargs: native_test)
endif
