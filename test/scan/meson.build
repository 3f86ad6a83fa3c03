# SPDX-License-Identifier: BSD-2-Clause
if not with_hooks
  subdir_done()
endif

program = executable('interface', 'interface.c',
  objects: libmemmon.extract_all_objects(recursive: false),
  dependencies: [cases, monitor_deps])
test('scan-interface', program, kwargs: native_test)

if meson.is_cross_build()
  subdir_done()
endif

# The scan reads files, so this machine tests that of another CPU too.
printers = []
foreach name : cpus
  printers += executable('print-sites-' + name, 'print_sites.c', scanners[name],
    '../../monitor/patch/arch' / name / 'decode.c', '../../monitor/base/sys.c',
    include_directories: monitor_headers, dependencies: monitor_deps)
  if not sanitized
    test('scan-objdump-' + name, find_program('compare.py'), args: [name, printers[-1]],
      kwargs: native_test)
  endif
endforeach

if not sanitized
  test('scan-specimens', find_program('specimens.sh'), args: cpus, depends: printers,
    kwargs: native_test)
  # specimens.sh builds this with clang; here it gets the project's warnings and lint.
  static_library('fuzz-scan', 'fuzz.c', include_directories: monitor_headers)
endif
