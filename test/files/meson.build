# SPDX-License-Identifier: BSD-2-Clause
data_library = shared_module('data', 'library.c')
foreach name : ['data', 'changes', 'declines']
  foreach runner : runners
    program = executable(name + runner['suffix'], name + '.c', 'scratch.c',
      c_args: '-DLIBRARY="@0@"'.format(data_library.full_path()),
      dependencies: runner['client'], link_depends: data_library)
  endforeach
  test('files-' + name, program, kwargs: native_test)
endforeach

# These cases assert in forked children, or close every descriptor.
test('files-resources',
  executable('resources', 'resources.c', 'scratch.c', dependencies: small_runner['client']),
  kwargs: native_test)
