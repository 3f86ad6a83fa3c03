/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to libfabric. Each starts it, which fixes its settings for the life of the process. */
#pragma once

/* Prints the folder in which libfabric looks for providers unless it is told another. */
void mm_fabric_print_default(void);
