# SPDX-License-Identifier: BSD-2-Clause
executable('copies', 'copies.c', dependencies: real_verbs, link_depends: shared_module(
  'executable-stack', '../api/ballast.c', link_args: '-Wl,-z,execstack'),
  c_args: '-DEXECUTABLE_STACK="@0@/libexecutable-stack.so"'.format(meson.current_build_dir()))

foreach part, kernel : {
  'sources': '6.12', 'clients': '6.12', 'old-kernel': '6.1', 'oldest-kernel': '5.10',
}
  test('guest-' + part, guest, args: ['-k', kernel, meson.current_source_dir() / 'verbs.sh', part],
    kwargs: guest_test)
endforeach
