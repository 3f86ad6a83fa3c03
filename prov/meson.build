# SPDX-License-Identifier: BSD-2-Clause
plugin = shared_library('memmon-fi',
  'cache.c', 'importers.c', 'node.c', 'provider.c', 'ranges.c', settings_source,
  'report/exit.c', 'report/format.c', 'report/text.c',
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

jansson = dependency('jansson', version: '>=2.11', required: get_option('command'),
  include_type: 'system')
with_command = jansson.found()
if with_command
  # The command finds its other files from where it is, so that an installation can be moved.
  private_dir = get_option('libdir') / 'memmon'
  from = (get_option('prefix') / get_option('bindir')).split('/')
  to_libdir = []
  shared = 0
  foreach part : (get_option('prefix') / get_option('libdir')).split('/')
    if to_libdir.length() == 0 and shared < from.length() and part == from[shared]
      shared += 1
    else
      to_libdir += part
    endif
  endforeach
  foreach level : range(from.length() - shared)
    to_libdir = ['..'] + to_libdir
  endforeach

  command_sources = files('cmd/board.c', 'cmd/cli.c', 'cmd/places.c', 'cmd/traits.c',
    'report/format.c', 'report/text.c')
  default_providers = '-DMM_DEFAULT_PROVIDERS="@0@"'.format(
    libfabric.get_variable(pkgconfig: 'libdir', default_value: '/usr/lib') / 'libfabric')

  checker = executable('fi_memmon-check', command_sources,
    'check/fabric.c', 'check/main.c',
    c_args: [default_providers, '-DMM_TO_LIBDIR=".."'],
    include_directories: [monitor_headers, trial_headers],
    dependencies: [jansson, libfabric],
    link_with: libmemmon,
    install: true,
    install_dir: private_dir,
    install_rpath: '$ORIGIN/..',
  )

  command = executable('fi_memmon', command_sources,
    'cmd/child.c', 'cmd/main.c', 'cmd/report.c', 'cmd/run.c', 'cmd/summary.c', 'cmd/tables.c',
    c_args: [default_providers, '-DMM_TO_LIBDIR="@0@"'.format('/'.join(['.'] + to_libdir))],
    include_directories: monitor_headers,
    dependencies: [jansson],
    install: true,
  )
endif
summary({'fi_memmon': with_command}, bool_yn: true)
