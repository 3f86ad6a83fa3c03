# SPDX-License-Identifier: BSD-2-Clause
ballast = shared_module('ballast', 'ballast.c')
blocker = shared_module('blocker', 'blocker.c')
paths = [
  '-DBALLAST="@0@"'.format(ballast.full_path()),
  '-DBLOCKER="@0@"'.format(blocker.full_path()),
]
foreach name : ['contract', 'kernel', 'kinds', 'limits']
  foreach runner : runners
    program = executable(name + runner['suffix'], name + '.c', c_args: paths,
      dependencies: runner['client'], link_depends: [ballast, blocker])
  endforeach
  test('api-' + name, program, kwargs: native_test)
endforeach

foreach name : ['descriptors', 'fork']
  test('api-' + name, executable(name, name + '.c', dependencies: small_runner['client']),
    kwargs: native_test)
endforeach
