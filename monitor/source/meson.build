# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('import.c', 'userfaultfd/budget.c', 'userfaultfd/open.c',
  'userfaultfd/plan.c', 'userfaultfd/ranges.c', 'userfaultfd/reader.c', 'userfaultfd/source.c',
  'userfaultfd/merging.c', 'userfaultfd/watch.c')
if with_hooks
  monitor_sources += files('ucx.c', 'libc/bypass.c', 'libc/calls.c', 'libc/code.c',
    'libc/dontfork.c', 'libc/hooks.c', 'libc/loader.c', 'libc/probe.c', 'libc/uring.c')
else
  monitor_sources += files('libc/none.c')
endif
subdir('cuda')
subdir('files')
