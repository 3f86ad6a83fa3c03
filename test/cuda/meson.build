# SPDX-License-Identifier: BSD-2-Clause
if not with_hooks
  subdir_done()
endif

# Named so that memmon takes them for a driver, and no real program does.
cuda_libraries = []
foreach name, arguments : {'standin': [], 'unfit': ['-DUNFIT']}
  cuda_libraries += shared_library('cuda.so.' + name, 'standin.c', 'entries.S',
    c_args: arguments, link_args: '-Wl,-Bsymbolic-functions')
endforeach
cuda_libraries += shared_module('ucm_cuda', 'ucm_standin.c', include_directories: monitor_headers)
foreach binding : ['lazy', 'now']
  cuda_libraries += shared_module('caller-' + binding, 'caller.c',
    link_with: cuda_libraries[1], link_args: '-Wl,-z,relro,-z,' + binding)
endforeach

gpu = declare_dependency(sources: 'gpu.c',
  compile_args: '-DLIBRARIES="@0@"'.format(meson.current_build_dir()))

test('cuda', executable('cuda', 'frees.c', 'owners.c', dependencies: [client, gpu, foreign_jumps]),
  depends: cuda_libraries, kwargs: native_test)
if with_rigs
  test('cuda-cache',
    executable('cuda-cache', 'cache.c', dependencies: [rigs['-standin'], gpu],
      export_dynamic: true),
    depends: [cuda_libraries, plugin], kwargs: native_test)
endif
