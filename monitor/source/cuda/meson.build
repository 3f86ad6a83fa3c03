# SPDX-License-Identifier: BSD-2-Clause
if with_hooks
  monitor_sources += files('cuda.c', 'driver.c', 'frees.c', 'objects.c', 'rebind.c')
else
  monitor_sources += files('none.c')
endif
