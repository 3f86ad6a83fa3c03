# SPDX-License-Identifier: BSD-2-Clause
unit = executable('unit', 'maps.c', 'mutex.c', 'policy.c', 'range.c', 'ranges.c', 'settings.c', 'tree.c',
  '../../monitor/vma/parse.c', '../../monitor/base/tree.c', '../../prov/ranges.c', settings_source,
  '../../monitor/base/mutex.c', '../../monitor/base/sys.c', policy_source,
  include_directories: [monitor_headers, include_directories('../../prov')],
  dependencies: cases,
)
test('unit', unit, kwargs: native_test)

policy_table = executable('policy-table', 'policy_table.c', policy_source,
  include_directories: monitor_headers)
if not meson.is_cross_build()
  test('unit-manual', files('manual.sh'), depends: policy_table, kwargs: native_test)
endif
