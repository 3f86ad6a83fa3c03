# SPDX-License-Identifier: BSD-2-Clause
foreach name : ['owners', 'releases', 'start', 'transparency']
  test('hooks-' + name, executable(name, name + '.c', dependencies: client), kwargs: native_test)
endforeach

hosts = executable('hosts', 'hosts.c', dependencies: client)
if not sanitized and not meson.is_cross_build()
  test('hooks-hosts', find_program('hosts.sh'), depends: hosts, kwargs: native_test)
endif
