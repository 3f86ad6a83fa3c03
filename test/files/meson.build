# SPDX-License-Identifier: BSD-2-Clause
data_library = shared_library('data', 'library.c')
foreach name : ['data', 'changes', 'declines', 'reach', 'resources']
  program = executable(name, name + '.c', 'scratch.c',
    c_args: '-DLIBRARY="@0@"'.format(data_library.full_path()),
    dependencies: client_cases, link_depends: data_library)
  test('files-' + name, program, kwargs: native_test)
endforeach

# For mpi.sh, which runs in the guest.
open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  executable('buffers', 'buffers.c',
    link_with: [shared_library('exchange', 'exchange.c', dependencies: [open_mpi, dl]), data_library],
    dependencies: [open_mpi, cc.find_library('rt')])
endif
