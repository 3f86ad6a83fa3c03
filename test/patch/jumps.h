/* SPDX-License-Identifier: BSD-2-Clause */
/* The jumps that other patchers write over the start of a function, on this CPU. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FOREIGN_JUMP_MAX 32

struct foreign_jump {
	const char *name;
	size_t (*write)(uint8_t out[FOREIGN_JUMP_MAX], uintptr_t from, uintptr_t to);
};

/* UCX's far jump comes first, and a null name last. */
extern const struct foreign_jump foreign_jumps[];

/* Writes to code as they do. */
void foreign_overwrite(const void *code, const void *bytes, size_t size);
