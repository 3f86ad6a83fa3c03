# SPDX-License-Identifier: BSD-2-Clause
plugin = shared_library('memmon-fi',
  'cache.c', 'importers.c', 'node.c', 'provider.c', 'ranges.c', settings_source,
  include_directories: monitor_headers,
  dependencies: [libfabric, threads, dl],
  link_with: libmemmon,
  gnu_symbol_visibility: 'hidden',
  link_args: permanent,
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: '$ORIGIN:$ORIGIN/..',
)

# Shared by "fi_memmon check" and the tests.
ways_source = files('trial/ways.c')
wire_source = files('trial/wire.c')
trial_headers = include_directories('trial')
