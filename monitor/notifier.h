/* SPDX-License-Identifier: BSD-2-Clause */
/* The thread that runs clients' callbacks, so that no release ever waits for a client's lock. */
#pragma once

#include "core/core.h"

/* Under the control lock. The thread leaves by itself once dismissed, unless started again. */
int mm_notifier_start(void);
void mm_notifier_dismiss(void);
void mm_notifier_reset(void);

/* Safe in a hook. */
void mm_notifier_wake(void);
void mm_notifier_hurry(void);

/* Waits until no callback of this client runs, unless the caller is that callback. */
void mm_notifier_wait(struct memmon *client);

/* Before a fork, so that the child does not inherit a lock that a callback held. */
void mm_notifier_drain(void);
