/* SPDX-License-Identifier: BSD-2-Clause */
/* Functions to patch, written in each CPU's assembly so that their instructions are known. */
#pragma once

#include "cases.h"
#include "patch/patch.h"

/* specimens.inc lays this out. */
struct specimen {
	const char *name;
	long (*function)(long a, long b, long c);
	long point; /* an enum mm_point; the system call is getppid() */
	const char *refusal; /* words of the reason for leaving it alone, or empty */
	const uint8_t *site; /* the first instruction to be replaced */
};

/* The list ends with a null name. */
extern const struct specimen *const specimens;

/* A variable that specimens read. */
extern long *const specimen_variable;

/* Overwrites every register that a handler may overwrite. */
void specimen_scramble(void);

/* For the reason that the patcher returns. */
void assert_success(const char *why);
void assert_refusal(const char *why, const char *words);

const struct specimen *specimen_named(const char *name);

/* What specimen_handler has seen in this thread. It answers a system call if `answer` is set. */
extern _Thread_local struct sighting {
	long count, answer;
	struct mm_call call;
} sighting;

mm_handler specimen_handler;

const char *specimen_find(const struct specimen *specimen, struct mm_patch *patch);

/* Returns the reason for a refusal, after checking that it has left every byte alone. */
const char *specimen_patch(const struct specimen *specimen, struct mm_patch *patch);
