/* SPDX-License-Identifier: BSD-2-Clause */
/* The former names of domain.h, for the files that have not moved yet. */
#pragma once

#include "domain.h"

#define rig_is_real domain_is_real
#define rig_open_domain domain_open_unconnected
#define rig_open domain_open
#define rig_prime domain_caches
#define rig_current domain_is_current
#define rig_load load_providers
#define rig_import import_monitor
#define rig_key domain_key
#define rig_cached_buffer domain_cached_buffer
#define rig_check_monitor domain_check_monitor
#define RIG_PATIENCE_MS CACHE_TIMEOUT_MS
