# SPDX-License-Identifier: BSD-2-Clause
# Every test prints TAP. The suite "native" runs on this machine, and "guest" over real verbs.
loopback_source = files('../prov/tool/check/loopback.c')
test_headers = [monitor_headers, include_directories('../prov/tool/check'),
  include_directories('lib')]
# Built here too, since prov/ is left out of a build without libfabric.
test_inline = shared_module('inline', '../prov/tool/check/inline.c',
  include_directories: monitor_headers)
releases = static_library('releases', '../prov/tool/check/releases.c', 'lib/inline.c',
  c_args: '-DINLINE_MODULE="@0@"'.format(test_inline.full_path()),
  include_directories: test_headers, link_depends: test_inline)
test_env = environment({
  'MEMMON_BUILD': meson.project_build_root(),
  'MEMMON_SOURCE': meson.project_source_root(),
  'FI_PROVIDER_PATH': meson.project_build_root() / 'prov',
})
native_test = {'env': test_env, 'protocol': 'tap', 'suite': 'native', 'timeout': 300}
guest_test = {'env': test_env, 'protocol': 'tap', 'suite': 'guest', 'timeout': 600}
guest = find_program('../ci/guest')

sanitized = get_option('b_sanitize') != 'none'

cases = declare_dependency(
  link_whole: static_library('cases',
    'lib/cases.c', 'lib/patchers.c', 'lib/process.c',
    objects: releases.extract_all_objects(recursive: false), link_depends: test_inline,
    c_args: '-DWITH_HOOKS=@0@'.format(with_hooks.to_int()),
    include_directories: test_headers),
  include_directories: test_headers,
  dependencies: [threads, dl],
)
client_source = files('lib/client.c')
client = declare_dependency(
  link_with: [static_library('client', client_source, include_directories: test_headers), libmemmon],
  dependencies: cases,
)

criterion = dependency('criterion', required: get_option('tests'), include_type: 'system')
if criterion.found() and not meson.is_cross_build()
  subdir('unit')
endif
if not sanitized and not meson.is_cross_build()
  subdir('fuzz')
endif
subdir('api')
subdir('hooks')
subdir('patch')
subdir('scan')

verbs_headers = []
foreach name : ['libibverbs', 'librdmacm']
  found = dependency(name, required: get_option('tests'), include_type: 'system')
  if found.found()
    verbs_headers += found.partial_dependency(compile_args: true, includes: true)
  endif
endforeach
with_rigs = libfabric.found() and verbs_headers.length() == 2
if with_rigs
  subdir('cache')
  subdir('faults')
  subdir('bench')
  subdir('mpi')
  subdir('guest')
  subdir('install')
  subdir('tools')
  subdir('command')
endif
subdir('cuda')
