# SPDX-License-Identifier: BSD-2-Clause
if not with_hooks
  subdir_done()
endif

# Without the C runtime's objects, which may lack the mark for BTI.
specimens = shared_library('specimens', cpu / 'specimens.S',
  include_directories: monitor_headers,
  link_args: ['-nostdlib', '-Wl,-Bsymbolic-functions'],
  override_options: ['b_sanitize=none', 'b_coverage=false'])

foreign_jumps = declare_dependency(sources: files('overwrite.c', cpu / 'jumps.c'),
  include_directories: include_directories('.'))

program = executable('patcher',
  'failures.c', 'relocate.c', 'specimens.c', 'threads.c', 'whole_libc.c',
  cpu == 'aarch64' ? ['aarch64/bti.c'] : [],
  objects: libmemmon.extract_all_objects(recursive: false),
  link_with: specimens,
  dependencies: [cases, foreign_jumps, monitor_deps])
test('patcher', program, kwargs: native_test)

# The relocators are pure, so this machine tests that of another CPU too.
if not meson.is_cross_build()
  cpus = cpu == 'aarch64' ? [cpu] : [cpu, 'aarch64']
  foreach name : cpus
    print_stubs = executable('print-stubs-' + name, 'print_stubs.c', relocators[name],
      include_directories: monitor_headers, dependencies: monitor_deps)
    if not sanitized
      test('sweep-' + name, find_program('sweep.py'), args: [name, print_stubs],
        kwargs: native_test)
    endif
  endforeach
  # This script has a sanitized build of its own.
  if not sanitized
    test('fuzz-relocate', find_program('fuzz.sh'), args: cpus, kwargs: native_test)
  endif
  # Only so that the compiler's warnings and the linters reach it.
  static_library('fuzz-relocate', 'fuzz_relocate.c', include_directories: monitor_headers)
endif
