# SPDX-License-Identifier: BSD-2-Clause
plugin = shared_library('memmon-fi',
  'cache.c', 'dontfork.c', 'importers.c', 'mr_cache.c', 'node.c', 'provider.c', 'purge.c', 'ranges.c',
  'report/exit.c', 'report/format.c', 'report/text.c',
  include_directories: monitor_headers,
  dependencies: [libfabric, threads, dl],
  link_with: libmemmon,
  gnu_symbol_visibility: 'hidden',
  # The older kind of path also serves libmemmon's own needs, for a folder bound into a container.
  link_args: permanent + ['-Wl,--disable-new-dtags'],
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: '$ORIGIN:$ORIGIN/..',
)

default_provider_dir = (
  libfabric.get_variable(pkgconfig: 'libdir', default_value: '/usr/lib') / 'libfabric')

jansson = dependency('jansson', version: '>=2.11', required: get_option('command'),
  include_type: 'system')
with_command = jansson.found()
libibverbs = dependency('libibverbs', required: with_command ? get_option('verbs') : false,
  include_type: 'system')
libnl = dependency('libnl-3.0', required: with_command ? get_option('netlink') : false,
  include_type: 'system')
with_trace = with_command and libibverbs.found()
with_netlink = with_command and libnl.found()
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

  command_sources = files('tool/board.c', 'tool/cli.c', 'tool/places.c', 'tool/traits.c',
    'report/format.c', 'report/text.c')
  default_providers = '-DMM_DEFAULT_PROVIDERS="@0@"'.format(default_provider_dir)

  inline_module = shared_module('memmon-inline', 'tool/check/inline.c',
    include_directories: monitor_headers, install: true, install_dir: private_dir)

  checker = executable('fi_memmon-check', command_sources,
    'tool/check/fabric.c', 'tool/check/jobs.c', 'tool/check/main.c', 'tool/check/print.c', 'tool/check/survey.c',
    'tool/check/trials.c', with_trace ? 'tool/check/devices.c' : 'tool/check/devices_none.c',
    'tool/check/releases.c', 'tool/check/loopback.c',
    c_args: [default_providers, '-DMM_TO_LIBDIR=".."'],
    include_directories: [monitor_headers, include_directories('tool/check')],
    dependencies: [jansson, libfabric, libibverbs, dl],
    link_depends: inline_module,
    link_with: libmemmon,
    install: true,
    install_dir: private_dir,
    install_rpath: '$ORIGIN/..',
  )

  command = executable('fi_memmon', command_sources,
    'tool/child.c', 'tool/lines.c', 'tool/live.c', 'tool/main.c', 'tool/pinned.c', 'tool/report.c',
    'tool/run.c', 'tool/stat.c', 'tool/summary.c', 'tool/tables.c', 'tool/tracer.c',
    with_netlink ? 'tool/regions.c' : 'tool/regions_none.c', '../monitor/base/tree.c',
    c_args: [
      default_providers,
      '-DMM_TO_LIBDIR="@0@"'.format('/'.join(['.'] + to_libdir)),
      '-DMM_WITH_VERBS=@0@'.format(with_trace.to_int()),
    ],
    include_directories: monitor_headers,
    dependencies: [jansson, libnl],
    install: true,
  )
endif

if with_trace
  # It is preloaded into every process of a job, so it links libibverbs into none.
  tracer = shared_library('memmon-trace',
    'tool/trace/call.c', 'tool/trace/extended.c', 'tool/trace/objects.c', 'tool/trace/post.c', 'tool/trace/regions.c',
    'tool/trace/watch.c', 'ranges.c', 'report/format.c', 'report/text.c',
    include_directories: monitor_headers,
    dependencies: [libibverbs.partial_dependency(compile_args: true, includes: true), threads, dl],
    link_with: libmemmon,
    gnu_symbol_visibility: 'hidden',
    link_args: permanent,
    install: true,
    install_dir: private_dir,
    install_rpath: '$ORIGIN/..',
  )
endif

summary({'fi_memmon': with_command, 'verbs trace': with_trace, 'RDMA netlink': with_netlink},
  bool_yn: true)
