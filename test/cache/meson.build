# SPDX-License-Identifier: BSD-2-Clause
# NAME-standin runs here, on the stand-in for libibverbs. NAME runs over real verbs, in the guest.
runtime = shared_module('runtime', 'runtime.c', dependencies: libfabric)
paths = [
  '-DMANUAL="@0@"'.format(meson.project_source_root() / 'man/fi_memmon.7'),
  '-DRUNTIME="@0@"'.format(runtime.full_path()),
]
foreach name : ['allocator', 'bounds', 'company', 'entries', 'import', 'keys', 'loading', 'model',
  'parity', 'purge', 'registrations', 'releases', 'unpinning']
  program = executable(name + '-standin', name + '.c', c_args: paths, link_depends: runtime,
    link_with: name in ['parity', 'unpinning'] ? libmemmon : [],
    dependencies: standin_cases, export_dynamic: true)
  if name == 'allocator' and not sanitized
    test('cache-allocators', find_program('allocators.sh'), args: program, depends: plugin,
      kwargs: native_test)
  endif
  test('cache-' + name, program, depends: plugin, kwargs: native_test)
endforeach

# The plugin takes the libmemmon that the program has loaded; DT_RPATH beats LD_LIBRARY_PATH.
if sanitized and with_hooks
  plain = shared_library('memmon', 'plain_standin.c', version: '1.0.0',
    objects: libmemmon.extract_all_objects(recursive: false),
    include_directories: monitor_headers, dependencies: monitor_deps,
    link_args: libmemmon_link_args + '-Wl,--wrap=mm_process_kind')
  test('cache-parity-plain',
    executable('parity-plain-standin', 'parity.c', c_args: '-DALWAYS_PLAIN', link_with: plain,
      link_args: '-Wl,--disable-new-dtags',
      dependencies: standin_cases, export_dynamic: true),
    depends: plugin, kwargs: native_test)
endif

foreach setup : ['provider', 'newest', 'newest-provider']
  test('cache-' + setup, find_program('setups.sh'), args: setup, depends: plugin, kwargs: native_test)
endforeach

test('cache-fork',
  executable('fork-standin', 'fork.c', dependencies: standin_cases, export_dynamic: true),
  depends: plugin, kwargs: native_test)

foreach name : ['allocator', 'import', 'loading', 'purge', 'releases']
  executable(name, name + '.c', c_args: paths, link_depends: runtime, dependencies: real_verbs)
endforeach
executable('company', 'company.c', 'fork.c', dependencies: real_verbs)
