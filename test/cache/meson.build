# SPDX-License-Identifier: BSD-2-Clause
# Each program is built twice: NAME for real verbs, and NAME-standin for the stand-in.
verbs_headers = [
  dependency('libibverbs', include_type: 'system').partial_dependency(
    compile_args: true, includes: true),
]
rigs = {}
foreach suffix, sources : {
  '': ['../lib/rig_verbs.c'],
  '-standin': ['../lib/rig_standin.c', '../lib/standin.c'],
}
  rigs += {suffix: declare_dependency(
    link_whole: static_library('rig' + suffix, sources, wire_source,
      include_directories: test_headers, dependencies: [libfabric, verbs_headers]),
    dependencies: [cases, libfabric],
  )}
endforeach

foreach name : ['ways']
  foreach suffix, rig : rigs
    program = executable(name + suffix, name + '.c', dependencies: rig, export_dynamic: true,
      c_args: '-DMANUAL="@0@"'.format(meson.project_source_root() / 'man/fi_memmon.7'))
  endforeach
  test(name + '-standin', program, depends: plugin, kwargs: native_test)
endforeach
