# SPDX-License-Identifier: BSD-2-Clause
unit = executable('unit', 'maps.c', 'range.c', 'ranges.c', 'settings.c', 'tree.c',
  '../../monitor/maps/parse.c', '../../monitor/tree.c', '../../prov/ranges.c', settings_source,
  include_directories: [monitor_headers, include_directories('../../prov')],
  dependencies: [criterion, threads],
)
test('unit', unit, args: ['--tap=-', '--quiet', '--jobs=1'], kwargs: native_test)
