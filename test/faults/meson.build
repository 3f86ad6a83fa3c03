# SPDX-License-Identifier: BSD-2-Clause
# The monitor and the provider once more, as one plugin that asks the test for the kernel's answers.
wrapped = []
foreach name : ['malloc', 'calloc', 'free']
  wrapped += '-Wl,--wrap=' + name
endforeach

faulty_plugin = shared_module('memmon-fi', monitor_sources,
  objects: plugin.extract_all_objects(recursive: false),
  # Not --wrap: libgcc has a wrapper of its own for this one.
  c_args: monitor_args + ['-Dpthread_create=faulty_pthread_create'],
  include_directories: [include_directories('.'), monitor_headers],
  dependencies: [monitor_deps, libfabric],
  gnu_symbol_visibility: 'hidden',
  link_args: permanent + wrapped,
)

foreach name : ['each', 'old']
  program = executable(name, name + '.c', 'kernel.c', dependencies: rigs['-standin'],
    implicit_include_directories: false, export_dynamic: true)
  test('faults-' + name, program, depends: faulty_plugin,
    kwargs: native_test + {'env': {'FI_PROVIDER_PATH': meson.current_build_dir()}})
endforeach
