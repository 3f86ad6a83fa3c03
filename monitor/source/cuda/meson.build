# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('memory.c', 'objects.c', 'source.c')
if with_hooks
  monitor_sources += files('driver.c', 'frees.c', 'patches.c', 'rebind.c')
else
  monitor_sources += files('none.c')
endif
