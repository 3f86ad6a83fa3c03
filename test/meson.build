# SPDX-License-Identifier: BSD-2-Clause
# Every test prints TAP. The suite "native" runs on this machine, and "guest" over real verbs.
loopback_source = files('../prov/tool/check/loopback.c', 'lib/loopback.c')
test_headers = [monitor_headers, include_directories('../prov/tool/check'),
  include_directories('lib')]
# Built here too, since prov/ is left out of a build without libfabric.
test_inline = shared_module('inline', '../prov/tool/check/inline.c', 'lib/inline_mmap.c',
  include_directories: monitor_headers)
releases = static_library('releases', '../prov/tool/check/releases.c', 'lib/inline.c',
  c_args: '-DINLINE_MODULE="@0@"'.format(test_inline.full_path()),
  include_directories: test_headers, link_depends: test_inline)
test_env = environment({
  'MEMMON_BUILD': meson.project_build_root(),
  'MEMMON_SOURCE': meson.project_source_root(),
  'FI_PROVIDER_PATH': meson.project_build_root() / 'prov',
})
native_test = {'env': test_env, 'protocol': 'tap', 'suite': 'native', 'timeout': 900}
guest_test = {'env': test_env, 'protocol': 'tap', 'suite': 'guest', 'timeout': 1800}
guest = find_program('../ci/guest')

sanitized = get_option('b_sanitize') != 'none'
# This build leaves out the slow suites that race no threads.
thread_sanitized = get_option('b_sanitize') == 'thread'

# Only Criterion's headers are used, which serve every CPU. lib/runner.c says why.
if not cc.has_header('criterion/new/assert.h', required: get_option('tests'))
  subdir_done()
endif
# Its macros set off these warnings in gcc. ci/lint has clang-tidy look for conversions.
criterion = declare_dependency(compile_args: cc.get_supported_arguments('-Wno-conversion',
  '-Wno-discarded-qualifiers', '-Wno-incompatible-pointer-types-discards-qualifiers'))

verbs_headers = []
foreach name : ['libibverbs', 'librdmacm']
  found = dependency(name, required: get_option('tests'), include_type: 'system')
  if found.found()
    verbs_headers += found.partial_dependency(compile_args: true, includes: true)
  endif
endforeach
with_domains = libfabric.found() and verbs_headers.length() == 2

# For cases.h, memory.h, patchers.h and process.h.
library = {'include_directories': test_headers, 'dependencies': criterion}
cases = declare_dependency(
  link_whole: static_library('cases', 'lib/cases.c', 'lib/criterion.c', 'lib/memory.c',
    'lib/patchers.c', 'lib/process.c', 'lib/runner.c',
    objects: releases.extract_all_objects(recursive: false), link_depends: test_inline,
    c_args: '-DWITH_HOOKS=@0@'.format(with_hooks.to_int()), kwargs: library),
  include_directories: test_headers,
  dependencies: [criterion, threads, dl],
)
# For those and client.h.
client_cases = declare_dependency(
  link_with: [static_library('client', 'lib/client.c', kwargs: library), libmemmon],
  dependencies: cases,
)
if with_domains
  library += {'dependencies': [criterion, libfabric, verbs_headers]}
  # For those and domain.h, on the stand-in for libibverbs. Link with export_dynamic.
  standin_cases = declare_dependency(
    link_whole: static_library('standin', 'lib/domain_standin.c', 'lib/standin.c', loopback_source,
      kwargs: library),
    dependencies: [cases, libfabric],
  )
  # The same over real verbs, for the guest.
  real_verbs = declare_dependency(
    link_whole: static_library('verbs', 'lib/domain_verbs.c', loopback_source, kwargs: library),
    dependencies: [cases, libfabric],
  )
endif

subdir('unit')
if not sanitized and not meson.is_cross_build()
  subdir('fuzz')
endif
subdir('api')
subdir('bypass')
subdir('files')
subdir('hooks')
subdir('patch')
subdir('scan')
subdir('libc')
if with_domains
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
