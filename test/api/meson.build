# SPDX-License-Identifier: BSD-2-Clause
ballast = shared_module('ballast', 'ballast.c')
blocker = shared_module('blocker', 'blocker.c')
paths = [
  '-DBALLAST="@0@"'.format(ballast.full_path()),
  '-DBLOCKER="@0@"'.format(blocker.full_path()),
]
foreach name : ['contract', 'descriptors', 'fork', 'kernel', 'kinds', 'limits']
  program = executable(name, name + '.c', c_args: paths,
    dependencies: client_cases, link_depends: [ballast, blocker])
  test('api-' + name, program, kwargs: native_test)
endforeach
