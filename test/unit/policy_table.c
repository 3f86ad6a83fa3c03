// SPDX-License-Identifier: BSD-2-Clause
/* Prints the table of what is cached, for fi_memmon(7): "yes", or the reason for declining. */
#include <stdio.h>

#include "base/base.h"

#define HOOKED .allowed = MM_SELECTABLE_SOURCES, .hooks = true, .loader = true

static const struct mm_coverage processes[] = {
	{ HOOKED, .plain = true },
	{ HOOKED, .userfaultfd = true, .userfaultfd_shared = true },
	{ HOOKED, .userfaultfd = true },
};

int main(void)
{
	puts(".TS\nl2 l1 l1 l.\nBuffer\tPlain\tBypassing\tBefore 5.19\n_");
	for (const struct mm_named_kind *row = mm_named_kinds; row->name; row++) {
		printf("%s", row->name);
		for (size_t i = 0; i < MM_COUNT(processes); i++) {
			enum mm_reason reason = mm_policy(&processes[i], row->kind).reason;

			printf("\t%s", reason == MM_ACCEPTED ? "yes" : mm_reason_name(reason));
		}
		putchar('\n');
	}
	return puts(".TE") < 0;
}
