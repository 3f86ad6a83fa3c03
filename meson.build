# SPDX-License-Identifier: BSD-2-Clause
project('memmon', 'c',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>=0.58',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
version = meson.project_version().split('.')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DMM_VERSION="@0@"'.format(meson.project_version()),
  '-DMM_VERSION_MAJOR=' + version[0],
  '-DMM_VERSION_MINOR=' + version[1],
  cc.get_supported_arguments(
    '-Wconversion', '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes',
    '-Wundef', '-Wvla', '-Wwrite-strings',
    # Callbacks have their callers' signatures, and tables leave out what is zero.
    '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  ),
  # A hit crosses from the plugin to libmemmon.
  cc.get_supported_arguments('-fno-plt'),
  language: 'c',
)

# Asserts the order of the locks.
if get_option('buildtype') == 'debug' or get_option('b_sanitize') != 'none'
  add_project_arguments('-DMM_DEBUG', language: 'c')
endif

threads = dependency('threads')
dl = cc.find_library('dl', required: false)
# As system headers: libfabric's do not pass the warnings above.
libfabric = dependency('libfabric', version: '>=1.14', include_type: 'system',
  required: not meson.is_cross_build())
public_headers = include_directories('include')

install_headers('include/memmon.h')
subdir('monitor')
if libfabric.found()
  subdir('prov')
  subdir('ci')
endif
subdir('man')
if not get_option('tests').disabled()
  subdir('test')
endif
