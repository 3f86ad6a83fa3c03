# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('alias.c', 'handle.c', 'inotify.c', 'pagemap.c', 'source.c')
