# SPDX-License-Identifier: BSD-2-Clause
monitor_sources += files('files.c')
