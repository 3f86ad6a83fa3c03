# SPDX-License-Identifier: BSD-2-Clause
# The monitor and the provider once more, as one plugin that asks the test for the kernel's answers.
wrapped = []
foreach name : ['malloc', 'calloc', 'aligned_alloc', 'free']
  wrapped += '-Wl,--wrap=' + name
endforeach

# This one is compiled with the CPU's syscall.h, and not with the one in this folder.
faulty_syscall = static_library('faulty-syscall', 'syscall.c',
  implicit_include_directories: false, include_directories: monitor_headers)

faulty_plugin = shared_module('memmon-fi', monitor_sources, settings_source,
  objects: plugin.extract_all_objects(recursive: false),
  # Not --wrap: libgcc has a wrapper of its own for this one.
  c_args: monitor_args + ['-Dpthread_create=faulty_pthread_create'],
  include_directories: [include_directories('.'), monitor_headers],
  dependencies: [monitor_deps, libfabric],
  link_with: faulty_syscall,
  gnu_symbol_visibility: 'hidden',
  link_args: permanent + wrapped,
)

foreach name : ['each', 'files', 'old']
  program = executable(name, name + '.c', 'kernel.c',
    dependencies: standin_cases, implicit_include_directories: false, export_dynamic: true)
  if name != 'each' or not thread_sanitized
    test('faults-' + name, program, depends: faulty_plugin, priority: name == 'each' ? 1 : 0,
      kwargs: native_test + {'env': {'FI_PROVIDER_PATH': meson.current_build_dir()}})
  endif
endforeach
