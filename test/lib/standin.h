/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libibverbs, for fast tests and timing only. It lets the real verbs provider and
 * its real cache run without a device. It pins nothing, and its keys count up from 1.
 * A program that links it must export its symbols.
 */
#pragma once

#include <rdma/fi_domain.h>

#include "trial.h"

int standin_open(struct mm_loopback *loopback);

/* The newest key, which is also the number of registrations so far. */
uint32_t standin_registrations(void);
uint32_t standin_deregistrations(void);
