/* SPDX-License-Identifier: BSD-2-Clause */
/* The userfaultfd source: the kernel reports releases, whichever code asks for them. */
#pragma once

#include "base/base.h"

/* Under the control lock. Starting records the outcome in the statistics. */
void mm_uffd_start(bool any_mapping);
void mm_uffd_stop(void);
bool mm_uffd_running(void);

/* The program has closed the descriptor, or may no longer use it: stop and start again. */
bool mm_uffd_broken(void);

/* In a forked child, whose copy of the descriptor would act on the parent. */
void mm_uffd_reset(void);

/*
 * Waits for the events in flight to be marked. An unmap is reported after it happened, so
 * another thread can have the address first. Returns false if one may still be unmarked.
 */
bool mm_uffd_settle(void);

/* The same for the events that have been read, which takes no system call. */
bool mm_uffd_await_marks(void);

int mm_uffd_register(struct mm_range range);
void mm_uffd_unregister(struct mm_range range);

/* Whether the range is registered and lies in one private anonymous mapping. */
bool mm_uffd_knows_private(struct mm_range range);

/* The same for a range that was just registered, which old kernels allow for no other memory. */
bool mm_uffd_confirms_private(struct mm_range range);

/* Strays are registered ranges that no guard records; they are looked for on stopping. */
void mm_uffd_note_strays(void);

/* Whether anything can be registered at the moment. Safe in a hook. */
bool mm_uffd_present(void);

/* Unregisters whatever of ours is in the range, so that its mapping merges again. */
void mm_uffd_unsplit(struct mm_range range);
