# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('memory.c', 'source.c')
if with_hooks
  monitor_sources += files('driver.c', 'frees.c', 'patches.c')
else
  monitor_sources += files('none.c')
endif
