// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tries each way of replacing a cached buffer's pages under each choice of sources, and holds the
 * result against the table in fi_memmon(7). What the table calls missed must really be stale.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "process.h"
#include "rig.h"

static const char *const columns[] = { "auto", "memhooks", "userfaultfd" };

static struct cell {
	const struct mm_release *way;
	size_t column;
} cells[64][MM_COUNT(columns)];

/* A row is the way's name and a word for each column, apart by tabs. */
static void look_up(const struct cell *cell, char word[16])
{
	FILE *manual = fopen(MANUAL, "r");
	char line[256], name[64], words[MM_COUNT(columns)][16];

	CHECK(manual);
	do {
		if (!fgets(line, sizeof(line), manual))
			cases_fail("the manual has no row for %s", cell->way->name);
	} while (sscanf(line, "%63[^\t]\t%15s\t%15s\t%15s", name, words[0], words[1], words[2]) !=
			 4 ||
		 strcmp(name, cell->way->name) != 0);
	memcpy(word, words[cell->column], sizeof(*words));
	fclose(manual);
}

static void try_way(const void *arg)
{
	static struct mm_buffer buffer;
	static struct mm_loopback loopback;
	const struct cell *cell = arg;
	const char *found;
	char promised[16];
	bool cached;

	look_up(cell, promised);
	if (strcmp(columns[cell->column], "userfaultfd") != 0)
		need_hooks();
	if (strcmp(columns[cell->column], "memhooks") != 0)
		need_userfaultfd();
	/* A sanitizer's allocator makes inline calls. */
	if (!strcmp(cell->way->name, "free"))
		need_no_sanitizer();
	setenv("FI_MEMMON_SOURCES", columns[cell->column], 1);
	rig_open(&loopback);
	rig_check_monitor(&loopback);
	take_step(cell->way->make, &buffer);
	cached = rig_prime(&loopback, buffer.addr, buffer.len, 200);
	take_step(cell->way->replace, &buffer);
	if (!rig_current(&loopback, buffer.addr, buffer.len))
		found = "MISSED";
	else
		found = cached ? "seen" : "declined";
	if (strcmp(found, promised) != 0)
		cases_fail("the manual says %s, but it was %s", promised, found);
}

__attribute__((constructor)) static void add_cells(void)
{
	for (size_t column = 0; column < MM_COUNT(columns); column++) {
		for (size_t row = 0; mm_releases[row].name; row++) {
			cells[row][column] = (struct cell){ &mm_releases[row], column };
			cases_add(try_way, &cells[row][column], "%s/%s", columns[column],
				  mm_releases[row].name);
		}
	}
}
