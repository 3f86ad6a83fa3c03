# SPDX-License-Identifier: BSD-2-Clause
install_man('fi_memmon.7', 'memmon.3')
if get_variable('with_command', false)
  install_man('fi_memmon.1')
endif

# Other names for those pages.
foreach name : ['open', 'close', 'watch', 'unwatch', 'valid', 'valid_range', 'progress', 'report',
  'flush', 'counters']
  configure_file(input: 'alias.in', output: 'memmon_@0@.3'.format(name),
    configuration: {'PAGE': 'man3/memmon.3'}, install_dir: get_option('mandir') / 'man3')
endforeach
foreach name : ['cuda', 'files']
  configure_file(input: 'alias.in', output: 'fi_memmon_@0@.7'.format(name),
    configuration: {'PAGE': 'man7/fi_memmon.7'}, install_dir: get_option('mandir') / 'man7')
endforeach

examples = files('examples/regcache.c', 'examples/runtime.c')
install_data(examples, 'examples/regcache.h', 'examples/runtime.h',
  install_dir: get_option('datadir') / 'doc/memmon/examples')
