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
  command, checker, plugin,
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
      include_directories: test_headers, link_with: libraries, dependencies: libibverbs)
  endforeach
  programs += tracer
endif
if mpi.found()
  programs += executable('linger', 'linger.c', dependencies: mpi)
endif

foreach name : ['usage', 'run', 'exit', 'report', 'stat', 'check', 'trace']
  test('command-' + name, find_program(name + '.sh'), args: get_option('b_sanitize'),
    depends: programs, kwargs: native_test)
endforeach
test('command', guest, args: files('guest.sh'), depends: programs, kwargs: guest_test)
