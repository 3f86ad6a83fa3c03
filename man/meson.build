# SPDX-License-Identifier: BSD-2-Clause
install_man('fi_memmon.7', 'fi_memmon_cuda.7', 'fi_memmon_files.7',
  'memmon.3', 'memmon_open.3', 'memmon_watch.3',
  'memmon_report.3', 'memmon_counters.3')
if get_variable('with_command', false)
  install_man('fi_memmon.1')
endif

# Functions that share another's page.
foreach name, page : {'close': 'open', 'unwatch': 'watch', 'valid': 'watch'}
  configure_file(input: 'alias.in', output: 'memmon_@0@.3'.format(name),
    configuration: {'PAGE': 'memmon_' + page},
    install_dir: get_option('mandir') / 'man3')
endforeach

examples = files('examples/regcache.c', 'examples/runtime.c')
install_data(examples, 'examples/regcache.h', 'examples/runtime.h',
  install_dir: get_option('datadir') / 'doc/memmon/examples')
