/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A runner for tests that need a process each, also where Criterion cannot go: in the guest, under
 * qemu-user and under Valgrind. It prints TAP. Arguments are patterns that select cases by name.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CASE(name) \
	static void name(const void *unused); \
	__attribute__((constructor)) static void add_##name(void) \
	{ \
		cases_add(name, NULL, "%s", #name); \
	} \
	static void name(const void *unused)

#define CHECK(condition) \
	((condition) ? (void)0 : cases_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

/* For tables of cases; call it from a constructor. */
void cases_add(void (*run)(const void *arg), const void *arg, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Both end the case. */
_Noreturn void cases_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void cases_skip(const char *reason);

/* Gives the current case more than the usual time. */
void cases_allow(unsigned int seconds);

/* Runs part of a case in a forked child and returns its wait status. A skip skips the case. */
int cases_fork(void (*run)(const void *arg), const void *arg);

/* Why a forked part failed. */
const char *cases_failure(void);

/* The number in an environment variable, with which a long run is asked for. */
unsigned long cases_scale(const char *variable, unsigned long usual);
