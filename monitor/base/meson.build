# SPDX-License-Identifier: BSD-2-Clause
settings_source = files('settings.c')
object_source = files('object.c')
tree_source = files('tree.c')
output_source = files('output.c')
monitor_sources += output_source
monitor_sources += files('identity.c', 'mutex.c', 'object.c',
  'pool.c', 'record.c', 'stats.c', 'sys.c', 'thread.c', 'tree.c', 'warn.c')
