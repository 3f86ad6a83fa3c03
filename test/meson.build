# SPDX-License-Identifier: BSD-2-Clause
# Every test prints TAP. The suite "native" runs on this machine, and "guest" over real verbs.
test_headers = [monitor_headers, trial_headers, include_directories('lib')]
test_env = environment({
  'MEMMON_BUILD': meson.project_build_root(),
  'MEMMON_SOURCE': meson.project_source_root(),
  'FI_PROVIDER_PATH': meson.project_build_root() / 'prov',
})
native_test = {'env': test_env, 'protocol': 'tap', 'suite': 'native', 'timeout': 300}
guest_test = {'env': test_env, 'protocol': 'tap', 'suite': 'guest', 'timeout': 600}
guest = find_program('../ci/guest')

cases = declare_dependency(
  link_whole: static_library('cases', 'lib/cases.c', ways_source,
    include_directories: test_headers),
  include_directories: test_headers,
  dependencies: [threads, dl],
)

subdir('cache')
subdir('patch')
subdir('cuda')
subdir('command')
