# SPDX-License-Identifier: BSD-2-Clause
foreach name : ['owners', 'releases', 'transparency']
  program = executable(name, name + '.c', dependencies: client_cases)
  test('hooks-' + name, program, kwargs: native_test)
endforeach

test('hooks-start', executable('start', 'start.c', dependencies: client_cases),
  kwargs: native_test)

hosts = executable('hosts', 'hosts.c', dependencies: client_cases)
if not sanitized and not meson.is_cross_build()
  test('hooks-hosts', find_program('hosts.sh'), depends: hosts, kwargs: native_test)
endif
