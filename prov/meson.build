# SPDX-License-Identifier: BSD-2-Clause
libdir = get_option('prefix') / get_option('libdir')
provider_headers = [monitor_headers, include_directories('.')]

# $ORIGIN is the folder of a symbolic link to the plugin, so a link needs the absolute path too.
plugin_rpath = '$ORIGIN:$ORIGIN/..' + (get_option('prefix') == '/usr' ? '' : ':' + libdir)

# The parts of libmemmon that keep no state, and so need not be exported.
stateless = static_library('stateless', object_source, output_source, policy_source, tree_source,
  include_directories: monitor_headers, gnu_symbol_visibility: 'hidden')

plugin = shared_library('memmon-fi',
  'cache/domains.c', 'cache/entries.c', 'cache/evict.c', 'cache/hit.c', 'cache/miss.c',
  'cache/verbs.c', 'import/importers.c', 'import/monitor.c', 'import/purge.c', 'import/slot.c',
  'dontfork.c', 'fid.c', 'format.c', 'intel.c', 'libfabric.c', 'log.c', 'node.c', 'notes.c',
  'peek.c', 'provider.c', 'providers.c', 'ranges.c', 'report.c', 'state.c', 'symtab.c', 'text.c',
  c_args: monitor_args,
  include_directories: provider_headers,
  # It links no libfabric, and calls the copy that loaded it.
  dependencies: [libfabric.partial_dependency(compile_args: true, includes: true), threads, dl],
  link_with: [libmemmon, stateless],
  gnu_symbol_visibility: 'hidden',
  # DT_RPATH, unlike DT_RUNPATH, also finds libmemmon's libraries in a container's bound folder.
  link_args: permanent + ['-Wl,--disable-new-dtags'],
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: plugin_rpath,
)

# intel.c says why. meson has install_symlink() only from 0.61.
link = 'intel-psm3-libmemmon-fi.so'
run_command('ln', '-sf', 'libmemmon-fi.so', meson.current_build_dir() / link, check: true)
meson.add_install_script('sh', '-c', 'ln -sf libmemmon-fi.so "$DESTDIR$0"', libdir / 'libfabric' / link)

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
private_dir = get_option('libdir') / 'memmon'
if with_command
  # The command finds its other files from where it is, so that an installation can be moved.
  bin_to_lib = run_command('realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to',
    get_option('prefix') / get_option('bindir'), libdir, check: true).stdout().strip()
  default_providers = '-DMM_DEFAULT_PROVIDERS="@0@"'.format(default_provider_dir)
  tool = static_library('tool', 'format.c', 'state.c', 'text.c',
    'tool/child.c', 'tool/cli.c', 'tool/memory.c', 'tool/records.c',
    include_directories: provider_headers, dependencies: jansson, link_with: stateless)

  inline_module = shared_module('memmon-inline', 'tool/check/inline.c',
    include_directories: monitor_headers, install: true, install_dir: private_dir)

  probe = executable('fi_memmon-probe', 'tool/probe.c',
    dependencies: [libfabric.partial_dependency(compile_args: true, includes: true), dl],
    install: true,
    install_dir: private_dir,
  )

  checker = executable('fi_memmon-check', 'symtab.c', 'tool/paths.c',
    'tool/check/findings.c', 'tool/check/jobs.c', 'tool/check/loading.c', 'tool/check/loopback.c',
    'tool/check/main.c', 'tool/check/node.c', 'tool/check/program.c',
    'tool/check/releases.c', 'tool/check/trials.c',
    with_trace ? 'tool/check/devices.c' : 'tool/check/devices_none.c',
    c_args: [default_providers, '-DMM_TO_LIBDIR=".."'],
    include_directories: provider_headers,
    dependencies: [jansson, libfabric, libibverbs, dl],
    link_with: [tool, libmemmon],
    link_depends: [inline_module, probe],
    install: true,
    install_dir: private_dir,
    install_rpath: '$ORIGIN/..',
  )

  command = executable('fi_memmon', 'tool/events.c', 'tool/groups.c', 'tool/json.c',
    'tool/launchers.c', 'tool/live.c', 'tool/main.c', 'tool/paths.c', 'tool/pinned.c',
    'tool/print.c', 'tool/process.c', 'tool/prometheus.c', 'tool/reader.c', 'tool/report.c',
    'tool/run.c', 'tool/slow.c', 'tool/stat.c', 'tool/summary.c', 'tool/tracer.c',
    with_netlink ? 'tool/regions.c' : 'tool/regions_none.c',
    c_args: [
      default_providers,
      '-DMM_TO_LIBDIR="@0@"'.format(bin_to_lib),
      '-DMM_WITH_VERBS=@0@'.format(with_trace.to_int()),
    ],
    include_directories: provider_headers,
    dependencies: [jansson, libnl],
    link_with: tool,
    link_depends: probe,
    install: true,
  )
endif

if with_trace
  # It is preloaded into every process of a job, so it links libibverbs into none.
  tracer = shared_library('memmon-trace', 'ranges.c',
    'tool/trace/call.c', 'tool/trace/extended.c', 'tool/trace/objects.c', 'tool/trace/regions.c',
    'tool/trace/ring.c', 'tool/trace/watch.c',
    include_directories: provider_headers,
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
