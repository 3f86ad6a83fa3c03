# SPDX-License-Identifier: BSD-2-Clause
if not with_hooks or meson.is_cross_build()
  subdir_done()
endif

# The scan reads files, so this machine tests that of another CPU too.
foreach name : cpus
  print_sites = executable('print-sites-' + name, 'print_sites.c', scanners[name], '../../monitor/patch/arch' / name / 'decode.c',
    '../../monitor/base/sys.c',
    include_directories: monitor_headers, dependencies: monitor_deps)
endforeach
