# SPDX-License-Identifier: BSD-2-Clause
cpu = host_machine.cpu_family()
has_patcher = (cpu in ['x86_64', 'aarch64'] and cc.sizeof('long') == 8
  and host_machine.endian() == 'little')
monitor_headers = [public_headers,
  include_directories('.', 'base/arch' / (has_patcher ? cpu : 'generic'))]
monitor_deps = [threads, dl]
monitor_args = []

hooks_option = get_option('hooks')
if hooks_option.enabled() and not has_patcher
  error('there is no patcher for ' + cpu + '; use -Dhooks=disabled')
endif
with_hooks = has_patcher and not hooks_option.disabled()
if with_hooks and cpu == 'x86_64'
  zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h', required: hooks_option)
  with_hooks = zydis.found() and cc.has_header_symbol(
    'Zydis/Zydis.h', 'ZydisDecoderDecodeFull', required: hooks_option)
  if with_hooks
    monitor_deps += zydis
  endif
endif

policy_source = files('policy.c')
monitor_sources = policy_source + files('admit.c', 'api.c', 'fork.c', 'notifier.c', 'sources.c',
  'users.c', 'core/hits.c', 'core/queue.c', 'core/table.c', 'core/wakeup.c',
  'vma/cache.c', 'vma/describe.c', 'vma/lookup.c', 'vma/objects.c',
  'vma/parse.c', 'vma/procfs.c')
subdir('base')
subdir('patch')
subdir('source')

with_valgrind = cc.has_header('valgrind/memcheck.h', required: get_option('valgrind'))
if with_valgrind
  monitor_args += '-DMM_VALGRIND'
endif

symbol_versions = configure_file(input: 'libmemmon.map.in', output: 'libmemmon.map',
  configuration: {'VERSION': meson.project_version()})

# nodelete: patched code and threads point into the library.
# now: a hook must not enter the loader to bind a symbol.
permanent = ['-Wl,-z,nodelete', '-Wl,-z,now']
libmemmon_link_args = permanent + [
  '-Wl,-Bsymbolic-functions',
  '-Wl,--version-script=' + meson.current_build_dir() / 'libmemmon.map',
]

libmemmon = shared_library('memmon', monitor_sources, settings_source,
  version: '1.0.0',
  c_args: monitor_args,
  include_directories: monitor_headers,
  dependencies: monitor_deps,
  gnu_symbol_visibility: 'hidden',
  link_args: libmemmon_link_args,
  link_depends: symbol_versions,
  install: true,
)

import('pkgconfig').generate(libmemmon,
  name: 'memmon',
  description: 'Reports when the pages behind a range of memory are released',
)

summary({'hooks': with_hooks, 'Valgrind requests': with_valgrind}, bool_yn: true)
