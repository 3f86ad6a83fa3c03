# SPDX-License-Identifier: BSD-2-Clause
ballast = shared_module('ballast', 'ballast.c')
foreach name : ['contract', 'kernel', 'kinds', 'limits']
  test('api-' + name,
    executable(name, name + '.c', dependencies: client,
      c_args: '-DBALLAST="@0@"'.format(ballast.full_path())),
    depends: ballast, kwargs: native_test)
endforeach
