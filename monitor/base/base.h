/* SPDX-License-Identifier: BSD-2-Clause */
/* What every other folder builds on. Nothing here knows about watches or sources. */
#pragma once

#include "object.h"
#include "policy.h"
#include "range.h"
#include "record.h"
#include "settings.h"
#include "stats.h"
#include "sys.h"
#include "tools.h"
#include "tree.h"
#include "watch.h"
