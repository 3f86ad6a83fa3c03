# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('stats.c')
