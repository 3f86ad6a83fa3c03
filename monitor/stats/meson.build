# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('flush.c', 'identity.c', 'record.c', 'stats.c')
