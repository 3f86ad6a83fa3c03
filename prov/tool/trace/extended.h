/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs that are inline functions, and reach the driver through a table in its context. */
#pragma once

#include "call.h"

/* Puts wrappers in the table, unless they are there. Keeps errno. */
void mm_extended_wrap(struct ibv_context *context);

/* Ends a call that makes a queue pair. */
struct ibv_qp *mm_qp_made(struct mm_traced *call, struct ibv_qp *qp);
