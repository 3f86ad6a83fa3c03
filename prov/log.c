// SPDX-License-Identifier: BSD-2-Clause
/* What the plugin tells libfabric's log, and standard error. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common.h"
#include "provider.h"

void mm_log(int level, const char *function, int line, const char *format, ...)
{
	char text[800];
	va_list args;
	size_t len;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	len = strlen(text);
	if (len && text[len - 1] == '\n')
		text[len - 1] = '\0';
	mm_make_plain(text);
	mm_libfabric.log(mm_libfabric.provider, level, FI_LOG_MR, function, line, "%s\n", text);
}

void mm_stand_aside(enum mm_why why, const char *format, ...)
{
	char words[sizeof(((struct mm_notes *)NULL)->words)];
	va_list args;

	va_start(args, format);
	vsnprintf(words, sizeof(words), format, args);
	va_end(args);
	MM_WARN("not in charge: %s\n", words);
	mm_note_why(why, words);
	if (why != MM_WHY_OFF && why != MM_WHY_CACHE_DISABLED && why != MM_WHY_KDREG2)
		memmon_private_warn("not in charge: %s", words);
}

void mm_log_sources(void)
{
	char line[640];
	int used = 0;

	for (size_t i = 0; i <= MM_BY_IMPORT; i++) {
		const struct mm_source_state *source = &memmon_private_stats()->sources[i];

		used += snprintf(line + used, sizeof(line) - (size_t)used, "%s%s %s%s%.123s%s",
				 i ? ", " : "", mm_cause_names[i],
				 source->status == MM_RUNNING ? "on" : "off",
				 source->note[0] ? " (" : "", source->note,
				 source->note[0] ? ")" : "");
	}
	MM_INFO("sources: %s\n", line);
	mm_log_process_kind();
}

void mm_log_process_kind(void)
{
	const struct mm_stats *stats = memmon_private_stats();
	uint32_t kind = stats->process;
	static _Atomic uint32_t logged;

	if (kind == mm_read_once(&logged) || kind == atomic_exchange(&logged, kind))
		return;
	if (kind == MM_PLAIN)
		MM_INFO("the process is plain: none of its code bypasses libc\n");
	else if (kind == MM_SCANNING)
		MM_INFO("the process counts as bypassing until all of its code is scanned\n");
	else if (kind == MM_BYPASSING)
		MM_INFO("the process is bypassing: %s %s\n", stats->bypasser, stats->bypass);
}

void mm_log_totals(void)
{
	const struct mm_stats *stats = memmon_private_stats();

	MM_INFO("so far: %" PRIu64 " hits, %" PRIu64 " subscriptions, %" PRIu64
		" reports from runtimes\n",
		mm_stats_hits(stats), stats->watches, stats->reports);
}
