# SPDX-License-Identifier: BSD-2-Clause
ballast = shared_module('ballast', 'ballast.c')
blocker = shared_module('blocker', 'blocker.c')
paths = [
  '-DBALLAST="@0@"'.format(ballast.full_path()),
  '-DBLOCKER="@0@"'.format(blocker.full_path()),
]
foreach name : ['contract', 'kernel', 'kinds', 'limits']
  program = executable(name, name + '.c', c_args: paths, dependencies: client,
    link_depends: [ballast, blocker])
  test('api-' + name, program, kwargs: native_test)
endforeach
