# SPDX-License-Identifier: BSD-2-Clause
# NAME-standin runs here, on the stand-in for libibverbs. NAME runs over real verbs, in the guest.
rigs = {}
foreach suffix, sources : {
  '': ['../lib/rig_verbs.c'],
  '-standin': ['../lib/rig_standin.c', '../lib/standin.c'],
}
  rigs += {suffix: declare_dependency(
    link_whole: static_library('rig' + suffix, sources, loopback_source,
      include_directories: test_headers, dependencies: [libfabric, verbs_headers]),
    dependencies: [cases, libfabric],
  )}
endforeach

manual = '-DMANUAL="@0@"'.format(meson.project_source_root() / 'man/fi_memmon.7')
on_standin = {}
foreach name : ['allocator', 'bounds', 'company', 'import', 'loading', 'model', 'ways']
  on_standin += {name: executable(name + '-standin', name + '.c', c_args: manual,
    dependencies: rigs['-standin'], export_dynamic: true)}
  test('cache-' + name, on_standin[name], depends: plugin, kwargs: native_test)
  if name not in ['bounds', 'model']
    executable(name, name + '.c', c_args: manual, dependencies: rigs[''])
  endif
endforeach

if not sanitized
  test('cache-allocators', find_program('allocators.sh'), args: on_standin['allocator'],
    depends: plugin, kwargs: native_test)
endif
