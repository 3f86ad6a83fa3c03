# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('identity.c', 'record.c', 'stats.c')
