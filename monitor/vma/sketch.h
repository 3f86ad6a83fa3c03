/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A quick answer on kernels without PROCMAP_QUERY. One scan lists the mappings that are not
 * private and anonymous, and the hooks add where new ones appear. All other memory is private.
 */
#pragma once

#include "vma.h"

/*
 * Gives one mapping that holds all the pages, or returns false if only a scan can tell.
 * `guessed` is set if it was taken for private memory; its range may then be too narrow.
 */
bool mm_sketch_guess(struct mm_range pages, struct mm_mapping *mapping, bool *guessed);

/* For hooks, after a call that may have mapped something else. */
void mm_sketch_note(struct mm_range mapped);

/* The hooks may have missed a mapping. */
void mm_sketch_discard(void);
