# SPDX-License-Identifier: BSD-2-Clause
configure_file(input: 'modulefile.in', output: 'modulefile',
  configuration: {
    'VERSION': meson.project_version(),
    'BINDIR': get_option('prefix') / get_option('bindir'),
    'LIBDIR': get_option('prefix') / get_option('libdir'),
    'MANDIR': get_option('prefix') / get_option('mandir'),
    'DEFAULT_PROVIDERS': default_provider_dir,
  },
  install_dir: get_option('datadir') / 'memmon',
)
