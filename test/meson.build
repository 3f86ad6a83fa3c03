# SPDX-License-Identifier: BSD-2-Clause
# Every test prints TAP. The suite "native" runs on this machine, and "guest" over real verbs.
loopback_source = files('../prov/tool/check/loopback.c')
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

# Each program of cases is built for the small runner, as NAME, and for Criterion, as
# NAME-criterion. A folder loops over `runners`, and registers the last program as its test.
criterion = dependency('criterion', version: '>=2.4', include_type: 'system',
  required: meson.is_cross_build() ? false : get_option('tests'))
with_criterion = criterion.found() and not meson.is_cross_build() and not sanitized
frameworks = [['', 'lib/runner.c', declare_dependency()]]
if with_criterion
  # Its macros set off these warnings, and take long to optimise. The small runner's build has both.
  quiet = cc.get_supported_arguments('-O0', '-Wno-conversion', '-Wno-discarded-qualifiers',
    '-Wno-incompatible-pointer-types-discards-qualifiers')
  frameworks += [['-criterion', 'lib/criterion.c',
    declare_dependency(compile_args: ['-DWITH_CRITERION', quiet], dependencies: criterion)]]
endif

verbs_headers = []
foreach name : ['libibverbs', 'librdmacm']
  found = dependency(name, required: get_option('tests'), include_type: 'system')
  if found.found()
    verbs_headers += found.partial_dependency(compile_args: true, includes: true)
  endif
endforeach
with_domains = libfabric.found() and verbs_headers.length() == 2

# A runner has a `suffix` and these dependencies:
#   cases    cases.h, memory.h, patchers.h and process.h
#   client   those and client.h
#   standin  those and domain.h, on the stand-in for libibverbs; link with export_dynamic
runners = []
foreach framework : frameworks
  suffix = framework[0]
  library = {'include_directories': test_headers, 'dependencies': framework[2]}
  base = declare_dependency(
    link_whole: static_library('cases' + suffix, framework[1],
      'lib/cases.c', 'lib/memory.c', 'lib/patchers.c', 'lib/process.c',
      objects: releases.extract_all_objects(recursive: false), link_depends: test_inline,
      c_args: '-DWITH_HOOKS=@0@'.format(with_hooks.to_int()), kwargs: library),
    include_directories: test_headers,
    dependencies: [framework[2], threads, dl],
  )
  runner = {'suffix': suffix, 'cases': base, 'client': declare_dependency(
    link_with: [static_library('client' + suffix, 'lib/client.c', kwargs: library), libmemmon],
    dependencies: base,
  )}
  if with_domains
    runner += {'standin': declare_dependency(
      link_whole: static_library('standin' + suffix,
        'lib/domain_standin.c', 'lib/standin.c', loopback_source,
        dependencies: [framework[2], libfabric, verbs_headers], include_directories: test_headers),
      dependencies: [base, libfabric],
    )}
  endif
  runners += runner
endforeach
small_runner = runners[0]

if with_domains
  # domain.h over real verbs, for the guest.
  real_verbs = declare_dependency(
    link_whole: static_library('verbs', 'lib/domain_verbs.c', loopback_source,
      dependencies: [libfabric, verbs_headers], include_directories: test_headers),
    dependencies: [small_runner['cases'], libfabric],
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
