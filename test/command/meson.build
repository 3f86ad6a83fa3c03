# SPDX-License-Identifier: BSD-2-Clause
if not with_command
  subdir_done()
endif

subject = {
  'sources': ['subject.c', '../lib/standin.c', loopback_source],
  'include_directories': test_headers,
  'dependencies': [libfabric, verbs_headers, threads, dl],
}
programs = [
  command, checker, plugin, probe, inline_module,
  executable('subject', kwargs: subject, export_dynamic: true),
  shared_module('subject', kwargs: subject, c_args: '-Wno-missing-prototypes'),
  shared_module('importer', 'importer.c', dependencies: libfabric),
  executable('unloader', 'unloader.c', dependencies: dl),
]
if with_trace and cc.has_header_symbol('infiniband/verbs.h', 'ibv_reg_dmabuf_mr')
  # A library, since the trace cannot wrap what a program defines itself.
  verbs_standin = shared_library('verbs-standin', '../lib/standin.c', loopback_source,
    include_directories: test_headers, dependencies: [libfabric, verbs_headers])
  foreach suffix, libraries : {'': [], '-standin': [verbs_standin]}
    programs += executable('plant' + suffix, 'plant.c',
      include_directories: test_headers, link_with: libraries, dependencies: [libibverbs, dl])
  endforeach
  programs += executable('plant-no-pie', 'plant.c', link_args: '-no-pie',
    include_directories: test_headers, link_with: verbs_standin, dependencies: [libibverbs, dl])
  programs += tracer
endif
if mpi.found()
  programs += executable('linger', 'linger.c', dependencies: mpi)
endif

# The scripts link these with other copies of libfabric.
reread = subject + {'sources': ['reread.c', loopback_source]}
programs += [
  static_library('subject-objects', kwargs: subject),
  static_library('reread', kwargs: reread),
  executable('reread', kwargs: reread),
]
with_kdreg2 = 'Kdreg2 memory monitor started.'
foreach name, text : {
  'ordinary': ' Userfaultfd is the default',
  'kdreg2': with_kdreg2 + ' Userfaultfd is the default',
  'kdreg2-default': with_kdreg2 + ' kdreg2 is the default',
  'memhooks-default': with_kdreg2 + ' memhooks is the default',
}
  programs += executable('loader-' + name, 'loader.c', c_args: '-DBUILD_TEXT="@0@"'.format(text),
    dependencies: [libfabric.partial_dependency(compile_args: true, includes: true), dl],
    export_dynamic: true)
endforeach

foreach name : (['usage', 'run', 'exit', 'report', 'stat', 'trace']
    + (thread_sanitized ? [] : ['check']) + (sanitized ? [] : ['copies', 'intel', 'nodes']))
  test('command-' + name, find_program(name + '.sh'), args: get_option('b_sanitize'),
    depends: programs, kwargs: native_test)
endforeach
test('command', guest, args: ['-c', '1', files('guest.sh')], depends: programs, kwargs: guest_test)
if mpi.found() and with_trace and not sanitized
  test('rollout', find_program('../install/rollout.sh'), depends: [programs, churn],
    priority: 1, kwargs: guest_test)
endif
