# SPDX-License-Identifier: BSD-2-Clause
executable('copies', 'copies.c', dependencies: real_verbs, link_depends: shared_module(
  'executable-stack', '../api/ballast.c', link_args: '-Wl,-z,execstack'),
  c_args: '-DEXECUTABLE_STACK="@0@/libexecutable-stack.so"'.format(meson.current_build_dir()))
executable('keys', 'keys.c', dependencies: real_verbs, link_with: libmemmon)

verbs = meson.current_source_dir() / 'verbs.sh'
foreach part, kernel : {'sources': '6.12', 'clients': '6.12', 'old-kernel': '6.1'}
  test('guest-' + part, guest, args: ['-c', '1', '-k', kernel, verbs, part], kwargs: guest_test)
endforeach
# These have races, and so two CPUs.
foreach part, kernel : {'company': '6.12', 'oldest-kernel': '5.10'}
  test('guest-' + part, guest, args: ['-k', kernel, verbs, part], is_parallel: false,
    priority: -1, kwargs: guest_test)
endforeach
