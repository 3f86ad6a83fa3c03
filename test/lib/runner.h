/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The small runner: a stand-in for the few Criterion macros that the cases use. Criterion runs a
 * case by executing the program again, and hears from it through a socket and two threads. So it
 * cannot host
 *
 * - a case that asserts in a forked child (it hangs), or closes every descriptor (it crashes);
 * - ThreadSanitizer, under which it crashes as it starts;
 * - qemu-user or another libc's loader, where executing the program again does not work;
 * - a debugger's breakpoint that must be there before the case starts.
 *
 * Under Valgrind, AddressSanitizer and in the guest it works, but is slow to start each case.
 *
 *	PROGRAM [--list | --no-fork] [PATTERN | !PATTERN]...
 *
 * Shell patterns select cases by name, or leave them out. --no-fork runs the first selected case
 * in the runner's own process, for a debugger.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Runs part of a case in a forked child and returns its wait status. A skip skips the case. */
int cases_fork(void (*run)(const void *arg), const void *arg);

#define Test(suite, test) \
	static void suite##_##test##_run(void); \
	__attribute__((constructor)) static void suite##_##test##_add(void) \
	{ \
		runner_add(#suite "/" #test, suite##_##test##_run); \
	} \
	static void suite##_##test##_run(void)

#define ParameterizedTestParameters(suite, test) \
	static struct criterion_test_params suite##_##test##_parameters(void)

#define ParameterizedTest(parameter, suite, test) \
	static void suite##_##test##_run(parameter); \
	__attribute__((constructor)) static void suite##_##test##_add(void) \
	{ \
		runner_add_variants(#suite "/" #test, suite##_##test##_run, \
				    suite##_##test##_parameters()); \
	} \
	static void suite##_##test##_run(parameter)

#define cr_make_param_array(type, array, count) ((struct criterion_test_params){ array, count })

#define cr_assert(criterion, ...) \
	((criterion) ? (void)0 : runner_fail(__FILE__, __LINE__, #criterion, " " __VA_ARGS__))
#define cr_fatal(...) runner_fail(__FILE__, __LINE__, NULL, " " __VA_ARGS__)
#define cr_skip(...) runner_skip("" __VA_ARGS__)

#define not(criterion) (!(criterion))
#define zero(tag, value) RUNNER_COMPARE(tag, value, ==, 0)
#define eq(tag, a, b) RUNNER_COMPARE(tag, a, ==, b)
#define ne(tag, a, b) RUNNER_COMPARE(tag, a, !=, b)
#define lt(tag, a, b) RUNNER_COMPARE(tag, a, <, b)
#define le(tag, a, b) RUNNER_COMPARE(tag, a, <=, b)
#define gt(tag, a, b) RUNNER_COMPARE(tag, a, >, b)
#define ge(tag, a, b) RUNNER_COMPARE(tag, a, >=, b)

/* Criterion's type tags. The rest of this file is how the macros above work. */
typedef int runner_int;
typedef unsigned int runner_uint;
typedef long runner_long;
typedef unsigned long runner_ulong;
typedef uint8_t runner_u8;
typedef uint32_t runner_u32;
typedef uint64_t runner_u64;
typedef size_t runner_sz;
typedef uintptr_t runner_uptr;
typedef const void *runner_ptr;
typedef const char *runner_str;

#define RUNNER_COMPARE(tag, a, relation, b) \
	({ \
		const runner_##tag left_ = (a), right_ = (b); \
		const bool text_ = __builtin_types_compatible_p(runner_##tag, runner_str); \
		runner_operands = \
			(struct runner_operands){ (intptr_t)left_, (intptr_t)right_, text_ }; \
		(text_ ? runner_strcmp() : (left_ > right_) - (left_ < right_)) relation(0); \
	})

/* Those of this thread's last comparison. */
extern _Thread_local struct runner_operands {
	intptr_t left, right;
	bool are_strings;
} runner_operands;

struct variant;

struct criterion_test_params {
	struct variant *variants;
	size_t count;
};

void runner_add(const char *name, void (*run)(void));
void runner_add_variants(const char *name, void (*run)(struct variant *),
			 struct criterion_test_params parameters);
int runner_strcmp(void);
_Noreturn void runner_fail(const char *file, int line, const char *criterion, const char *format,
			   ...) __attribute__((format(printf, 4, 5)));
_Noreturn void runner_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));
