// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs the relocator of one CPU for sweep.py, on any machine. Each line of input is a point, the
 * addresses of a function and of room for its stubs, and its bytes. Each line of output is
 * "refused" and the reason, or for each site its offsets, its jump and its stub. All is in hex.
 */
#include <stdio.h>
#include <stdlib.h>

#include "patch/internal.h"

void mm_gate(void)
{
}

static void print_bytes(const uint8_t *bytes, size_t size)
{
	putchar(',');
	for (size_t i = 0; i < size; i++)
		printf("%02x", bytes[i]);
}

static void relocate(const struct mm_function *function, enum mm_point point, uintptr_t at)
{
	struct mm_plan plan;
	const char *why = mm_cpu_plan(function, point, &plan);

	if (why)
		printf("refused %s", why);
	for (size_t i = 0; !why && i < plan.count; i++, at += MM_MAX_STUB) {
		const struct mm_site *site = &plan.sites[i];
		uint8_t code[MM_MAX_STUB];

		printf("%zx,%zx", site->start, site->resume);
		print_bytes(code, mm_cpu_jump(code, function->address + site->start, at));
		print_bytes(code, mm_cpu_stub(code, at, function, site, point, NULL));
		putchar(' ');
	}
	putchar('\n');
}

int main(void)
{
	size_t capacity = 0;
	char *line = NULL;

	while (getline(&line, &capacity, stdin) > 0) {
		struct mm_function function = { .original = (uint8_t *)line };
		char *text;
		enum mm_point point = (enum mm_point)strtoul(line, &text, 16);
		uintptr_t at;

		function.address = strtoul(text, &text, 16);
		at = strtoul(text, &text, 16);
		while (*text == ' ')
			line[function.size++] = (char)strtoul(text, &text, 16);
		relocate(&function, point, at);
	}
	free(line);
	return 0;
}
