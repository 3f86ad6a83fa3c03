# SPDX-License-Identifier: BSD-2-Clause
foreach name : ['owners', 'releases', 'transparency']
  foreach runner : runners
    program = executable(name + runner['suffix'], name + '.c', dependencies: runner['client'])
  endforeach
  test('hooks-' + name, program, kwargs: native_test)
endforeach

test('hooks-start', executable('start', 'start.c', dependencies: small_runner['client']),
  kwargs: native_test)

hosts = executable('hosts', 'hosts.c', dependencies: small_runner['client'])
if not sanitized and not meson.is_cross_build()
  test('hooks-hosts', find_program('hosts.sh'), depends: hosts, kwargs: native_test)
endif
