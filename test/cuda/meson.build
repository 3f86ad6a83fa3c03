# SPDX-License-Identifier: BSD-2-Clause
if not with_hooks
  subdir_done()
endif

# Named so that memmon takes them for a driver, and no real program does.
cuda_libraries = []
foreach name : ['cuda.so.unfit', 'cuda.so.standin', 'hsa-runtime64.so.standin',
  'ze_intel_gpu.so.standin']
  cuda_libraries += shared_library(name, 'standin.c', 'entries.S',
    c_args: name == 'cuda.so.unfit' ? ['-DUNFIT'] : [], link_args: '-Wl,-Bsymbolic-functions')
endforeach
cuda_libraries += shared_module('ucm_cuda', 'ucm_standin.c', include_directories: monitor_headers)
cuda_libraries += shared_module('slow', 'slow.c')

gpu = declare_dependency(sources: 'gpu.c',
  compile_args: '-DLIBRARIES="@0@"'.format(meson.current_build_dir()))

program = executable('cuda', 'frees.c', 'memory.c', 'owners.c', 'vendors.c',
  dependencies: [client_cases, gpu, foreign_jumps], export_dynamic: true)
real = executable('real-driver', 'memory.c', c_args: '-DREAL_DRIVER',
  dependencies: [client_cases, gpu])
test('cuda', program, depends: cuda_libraries, kwargs: native_test)
test('cuda-real-driver', real, kwargs: native_test)
test('cuda-fork', executable('fork', 'fork.c', dependencies: [client_cases, gpu]),
  depends: cuda_libraries, kwargs: native_test)

if with_domains
  program = executable('cache', 'cache.c',
    dependencies: [standin_cases, gpu], export_dynamic: true)
  test('cuda-cache', program, depends: [cuda_libraries, plugin], kwargs: native_test)
endif
