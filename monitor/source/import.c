// SPDX-License-Identifier: BSD-2-Clause
/*
 * The import source. prov/import/importers.c talks to the runtimes, which report by
 * memmon_report(). They are told of the plugin's ranges only, so as the only source they can miss
 * those of other clients.
 */
#include "source.h"

static _Atomic bool running;

static void publish(void)
{
	if (!mm_source_chosen(MM_BY_IMPORT))
		mm_stats_source(MM_BY_IMPORT, MM_NOT_CHOSEN, "not chosen");
	else if (!running)
		mm_stats_source(MM_BY_IMPORT, MM_NOT_NEEDED, "no runtime has imported a monitor");
	else
		mm_stats_source(MM_BY_IMPORT, MM_RUNNING, "%s", "");
}

void mm_import_set_running(bool any)
{
	running = any;
	publish();
	mm_table_flush(MM_BY_FLUSH, "a runtime's monitor has started or stopped");
}

static void update(struct mm_coverage *coverage, bool first)
{
	if (first)
		publish();
	coverage->importers = running && mm_source_chosen(MM_BY_IMPORT);
}

const struct mm_source mm_import_source = { .update = update };
