/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds memmon's other files from where the command is, and shows libfabric the plugin. */
#pragma once

#define MM_CHECKER "fi_memmon-check"
#define MM_INLINE_MODULE "libmemmon-inline.so"
#define MM_TRACER "libmemmon-trace.so"
/* Makes the checker print libfabric's default folder for providers. */
#define MM_ASK_DEFAULT "--default-provider-path"

/* Both return a path to free, and exit if the file is missing. */
char *mm_private_file(const char *name);
char *mm_plugin_folder(void);

/*
 * Puts the plugin's folder first in FI_PROVIDER_PATH, and keeps every folder that libfabric would
 * have searched. `ask_default` returns its default folder, to be freed, or NULL.
 */
void mm_enable_plugin(char *(*ask_default)(void));
