# SPDX-License-Identifier: BSD-2-Clause
unit = executable('unit', 'maps.c', 'mutex.c', 'range.c', 'ranges.c', 'settings.c', 'tree.c',
  '../../monitor/vma/parse.c', '../../monitor/base/tree.c', '../../prov/ranges.c', settings_source,
  '../../monitor/base/mutex.c', '../../monitor/base/sys.c',
  include_directories: [monitor_headers, include_directories('../../prov')],
  dependencies: cases,
)
test('unit', unit, kwargs: native_test)
