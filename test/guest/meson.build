# SPDX-License-Identifier: BSD-2-Clause
foreach part, kernel : {
  'sources': '6.12', 'clients': '6.12', 'old-kernel': '6.1', 'oldest-kernel': '5.10',
}
  test('guest-' + part, guest, args: ['-k', kernel, meson.current_source_dir() / 'verbs.sh', part],
    kwargs: guest_test)
endforeach
