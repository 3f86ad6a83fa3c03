/* SPDX-License-Identifier: BSD-2-Clause */
/* What this node has that memmon must not displace, or cannot. */
#pragma once

#include <stdbool.h>

bool mm_node_has_hfi1(void);
bool mm_node_has_kdreg2(void);

/* Whether libfabric finds verbs as a loadable provider; `path` is FI_PROVIDER_PATH or NULL. */
bool mm_node_separate_verbs(const char *path);
