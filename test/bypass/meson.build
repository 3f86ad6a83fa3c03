# SPDX-License-Identifier: BSD-2-Clause
# Plain and bypassing processes: which is which, and what each may and may not do to a program.
if not with_hooks
  subdir_done()
endif

modules = []
foreach name, arguments : {
  'harmless': [],
  'discarder': ['-DDISCARDS'],
  'shmat': ['-DCALLS=SYS_shmat'],
  'mprotect': ['-DCALLS=SYS_mprotect'],
  'remap_file_pages': ['-DCALLS=SYS_remap_file_pages'],
  'ring': ['-DCALLS=425'],
  'wrapper': ['-DWRAPS=SYS_getpid'],
  'wrapper-discarder': ['-DWRAPS=SYS_madvise'],
  'wrapper-exported': ['-DWRAPS=SYS_getpid', '-DEXPORTED'],
  'wrapper-pointer': ['-DWRAPS=SYS_getpid', '-DIN_POINTER'],
  'wrapper-returned': ['-DWRAPS=SYS_getpid', '-DRETURNED'],
  'large': ['-DLARGE'],
  'large-discarder': ['-DLARGE', '-DDISCARDS'],
}
  modules += shared_module(name, 'library.c', c_args: arguments,
    include_directories: monitor_headers, override_options: ['b_sanitize=none'])
endforeach

foreach name : ['code', 'harm', 'host', 'kind']
  program = executable(name, name + '.c',
    c_args: '-DLIBRARIES="@0@"'.format(meson.current_build_dir()),
    dependencies: client_cases, link_depends: modules)
  test('bypass-' + name, program, kwargs: native_test)
endforeach
