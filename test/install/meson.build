# SPDX-License-Identifier: BSD-2-Clause
examples_headers = include_directories('../../man/examples')
# Here the examples get the project's warnings and lint; examples.sh builds the installed copies.
static_library('examples', examples, include_directories: public_headers,
  dependencies: [libfabric, verbs_headers])
examples_test = static_library('examples-test',
  'examples.c', '../lib/cases.c', '../lib/domain_verbs.c', '../lib/memory.c', '../lib/process.c',
  '../lib/criterion.c', '../lib/runner.c', loopback_source,
  objects: releases.extract_all_objects(recursive: false), link_depends: test_inline,
  c_args: '-DWITH_HOOKS=@0@'.format(with_hooks.to_int()),
  include_directories: [test_headers, examples_headers],
  dependencies: [criterion, libfabric, verbs_headers],
)
test('examples', find_program('examples.sh'), depends: examples_test, kwargs: guest_test)
if not sanitized
  test('abi', find_program('abi.sh'), depends: plugin, kwargs: native_test)
  test('package', find_program('package.sh'), priority: 1, kwargs: native_test)
endif
