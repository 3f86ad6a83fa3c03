# SPDX-License-Identifier: BSD-2-Clause
if not with_criterion
  subdir_done()
endif

unit = executable('unit', 'maps.c', 'mutex.c', 'range.c', 'ranges.c', 'settings.c', 'tree.c',
  '../../monitor/vma/parse.c', '../../monitor/base/tree.c', '../../prov/ranges.c', settings_source,
  '../../monitor/base/mutex.c', '../../monitor/base/sys.c',
  include_directories: [monitor_headers, include_directories('../../prov')],
  dependencies: runners[-1]['cases'],
)
test('unit', unit, kwargs: native_test)
