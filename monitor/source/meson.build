# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('userfaultfd/budget.c', 'userfaultfd/guard.c', 'userfaultfd/uffd.c',
  'userfaultfd/uffd_open.c')
if with_hooks
  monitor_sources += files('libc/calls.c', 'libc/hooks.c', 'libc/probe.c', 'libc/ucx.c')
else
  monitor_sources += files('libc/none.c')
endif
subdir('cuda')
