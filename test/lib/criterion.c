// SPDX-License-Identifier: BSD-2-Clause
/* The functions that the macros of Criterion 2.4 call. A failed assertion ends its case. */
#include <stdarg.h>
#include <stdio.h>

#include "cases.h"
#include "runner.h"

/* The criterion that failed in this thread. */
static _Thread_local struct cri_assert_node failed;

void criterion_internal_test_setup(void)
{
}

void criterion_internal_test_teardown(void)
{
}

void cri_assert_node_init(struct cri_assert_node *node)
{
	*node = (struct cri_assert_node){ 0 };
}

struct cri_assert_node *cri_assert_node_add(struct cri_assert_node *tree,
					    struct cri_assert_node *node)
{
	failed = *node;
	return tree->children = &failed;
}

void cri_assert_node_negate(struct cri_assert_node *node)
{
	cr_asprintf((char **)&node->repr, "not(%s)", node->repr);
}

void cri_assert_node_send(const char *file, size_t line, struct cri_assert_node *tree)
{
	const struct cri_assert_node *node = tree->children ?: tree;
	const char *left = node->params[0].data, *right = node->params[1].data;
	char text[MESSAGE_SIZE];

	snprintf(text, sizeof(text), "%s:%zu: %s%s%s%s%s %s", file, line, node->repr ?: "",
		 left ? ": " : "", left ?: "", right ? " and " : "", right ?: "", tree->message);
	runner_end_case(FAILED, text);
}

/* cri_assert_node_send() comes before these two, and does not return. */
void cri_assert_node_term(struct cri_assert_node *tree)
{
	abort();
}

void criterion_abort_test(void)
{
	abort();
}

__attribute__((format(printf, 1, 2))) void criterion_skip_test(const char *format, ...)
{
	char text[MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	runner_end_case(SKIPPED, text);
}

/* The macros put a letter before the format, so that it is never empty. */
__attribute__((format(printf, 1, 2))) char *cri_assert_message(const char *format, ...)
{
	static _Thread_local char text[MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return text + 1;
}

__attribute__((format(printf, 2, 3))) int cr_asprintf(char **text, const char *format, ...)
{
	va_list args;
	int len;

	va_start(args, format);
	len = vasprintf(text, format, args);
	va_end(args);
	return len;
}

int cr_user_str_eq(char **left, char **right)
{
	return !strcmp(*left, *right);
}

char *cr_user_str_tostr(char **text)
{
	char *quoted;

	cr_asprintf(&quoted, "\"%s\"", *text);
	return quoted;
}
